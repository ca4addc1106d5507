import re
from types import SimpleNamespace

import pytest

from tasks.reports.contents.pairs import YearPair
from tasks.reports.contents.results import Results
from tests.reports.papers import FORMULA, text
from warehouse.schema.comparisons import ORDER_CHANGES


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


def test_no_warning_is_given_twice(report):
    page = report("--trend", year=None)
    told = [text(each) for each in re.findall('<(?:p class="caution|li).*?</(?:p|li)>', page, re.DOTALL)]
    assert len(told) == len(set(told)) > 3
    assert page.count("A harder paper and a weaker cohort") == 1


@pytest.mark.parametrize(
    ("later", "support", "change", "is_stated"),
    [
        ("ABCD", 0.9, "same", True),
        ("BACD", 0.9, "other", True),
        ("BACD", 0.6, "unclear", True),
        ("BADC", 0.6, "unclear", False),
    ],
)
def test_only_firm_places_make_an_order_or_a_change_in_it(later, support, change, is_stated):
    """A skill that keeps its place is firm in the later year, and one that moves has this support."""
    years = {"from_year": 2020, "to_year": 2021}
    rows = [
        SimpleNamespace(
            **years,
            attribute=name,
            is_determined=True,
            from_step=k,
            from_support=0.9,
            to_step=later.index(name),
            to_support=0.9 if later[k] == name else support,
        )
        for k, name in enumerate("ABCD")
    ]
    pair = YearPair({ORDER_CHANGES: rows}, SimpleNamespace(**years))
    assert pair.order_change == change
    assert "".join(pair.orders[2021]) == (later if is_stated else "")


def test_a_doubt_about_a_linked_year_opens_the_trend(report, monkeypatch):
    monkeypatch.setattr(Results, "fits_poorly", True)
    first = text(report("--trend", year=None).partition("Main findings")[0])
    assert "2021, 2020: The model behind these results fits this exam poorly." in first


def test_one_year_is_no_trend(published, tmp_path):
    result = published.cli("report", "--exam", "small", "--trend", "--out", tmp_path / "trend.html")
    assert result.exit_code == 1
    assert "needs two current years" in result.stderr
