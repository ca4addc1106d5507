import pytest

from tasks.reports.contents.results import skill_names
from tasks.reports.terminal import summary as summarising
from tasks.reports.terminal.comparison import describe
from tests.reports.papers import FORMULA, NAMES


def told(board, year):
    run = board.warehouse.snapshot().current_run("odd", year)
    return " ".join(summarising.summary(board.warehouse, run.run_id).split())


@pytest.fixture(scope="module")
def compared(odd):
    snapshot = odd.warehouse.snapshot()
    folder = odd.warehouse.folder(snapshot.current_product("comparison", "odd"))
    skills = skill_names(odd.warehouse, snapshot.current_runs("odd"))
    return lambda *years: " ".join(describe(folder, *years, skills).split())


def test_the_summary_withholds_the_attribute_that_sql_does_by_the_boards_name(odd):
    assert (
        odd.sql("from attribute_mastery where year = 2020 and not is_determined")["attribute"].item() == "A4"
    )
    assert f"{FORMULA} not determined (" in told(odd, 2020)
    assert f"{FORMULA} could come" in told(odd, 2020)


def test_the_summary_has_the_warnings_in_their_stored_order_and_then_the_note_on_blanks(odd, monkeypatch):
    monkeypatch.setattr(summarising, "MOST_FINDINGS", 99)
    monkeypatch.setattr(summarising, "WIDTH", 9999)
    stored = odd.sql("from findings where year = 2020 and (severity = 'warning' or subject = 'blanks')")
    shown = told(odd, 2020)
    places = [shown.index(message) for message in stored["message"]]
    assert len(places) > 2
    assert places == sorted(places)


def test_the_summary_counts_the_findings_that_it_leaves_out(odd, monkeypatch):
    monkeypatch.setattr(summarising, "MOST_FINDINGS", 1)
    count = odd.sql(
        f"""select count(*) from findings
            where year = 2020 and (severity = 'warning' or subject in {summarising.NOTED_SUBJECTS})"""
    ).item()
    assert f"Warning {count - 1} more are in the `findings` view." in told(odd, 2020)


def test_a_comparison_gives_the_changes_of_sql(odd, compared):
    shown = compared(2020, 2021)
    for row in odd.sql("from cohort_changes where to_year = 2021 and is_determined").iter_rows(named=True):
        change = "{change:+.3f} ({change_low:+.3f} to {change_high:+.3f})".format(**row)
        shares = "{from_mastery:.3f} to {to_mastery:.3f}".format(**row)
        assert f"{NAMES[row['attribute']]} {shares} {change} rose" in shown
        assert change in told(odd, 2021)
    assert f"{FORMULA} not linked" in shown


def test_unlinked_years_get_an_order_of_acquisition_and_no_change(compared):
    shown = compared(2021, 2022)
    assert shown.startswith("odd 2021 to 2022: unlinked Order of acquisition 2021 ")
    assert "+0." not in shown
