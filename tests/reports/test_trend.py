import re

import pytest

from tests.reports.papers import FORMULA, text


@pytest.fixture(scope="module")
def shown(report):
    return text(report("--trend", year=None))


def test_linked_changes_are_those_of_sql(odd, shown):
    changes = odd.sql("from cohort_changes where to_year = 2021 and change is not null")
    assert changes.height == 3
    for change, low, high in changes.select("change", "change_low", "change_high").iter_rows():
        assert f"{100 * change:+.1f} {100 * low:+.1f} to {100 * high:+.1f}".replace("-", "−") in shown
    assert "From 2020 to 2021, mastery rose in 3 skills." in shown


def test_an_attribute_without_anchors_is_not_compared(shown):
    assert f"Not linked, so not compared: {FORMULA}." in shown


def test_unlinked_years_get_no_figure_of_growth(shown):
    assert "2021 and 2022 are not linked, so nothing can be said about growth." in shown
    unlinked = shown.partition("2021 → 2022 · Not linked")[2].partition("2020 → 2021 ·")[0]
    assert "order of learning" in unlinked
    assert not re.search(r"%|[+−]\d+\.\d", unlinked)


def test_one_year_is_no_trend(published, tmp_path):
    result = published.cli("report", "--exam", "small", "--trend", "--out", tmp_path / "trend.html")
    assert result.exit_code == 1
    assert "needs two current years" in result.stderr
