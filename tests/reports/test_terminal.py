import re

import pytest

from cdm_engine.findings import warning
from tasks.reports.contents.results import Results, level_names, skill_names
from tasks.reports.terminal import summary as summarising
from tasks.reports.terminal.comparison import describe
from tasks.runtime.rows import finding_row
from tasks.runtime.stored import row_type
from tests.reports.papers import FORMULA, NAMES
from warehouse.schema.runs import FINDINGS


def told(board, year):
    run = board.warehouse.snapshot().current_run("odd", year)
    return " ".join(summarising.summary(board.warehouse, run.run_id).split())


@pytest.fixture(scope="module")
def compared(odd):
    snapshot = odd.warehouse.snapshot()
    folder = odd.warehouse.folder(snapshot.current_product("comparison", "odd"))
    names = [each(odd.warehouse, snapshot.current_runs("odd")) for each in (skill_names, level_names)]
    return lambda *years: " ".join(describe(folder, *years, *names).split())


def test_the_summary_withholds_the_attribute_that_sql_does_by_the_boards_name(odd):
    assert (
        odd.sql("from attribute_mastery where year = 2020 and not is_determined")["attribute"].item() == "A4"
    )
    assert f"{FORMULA} not determined (" in told(odd, 2020)
    assert f"{FORMULA} could come" in told(odd, 2020)


def told_of(odd, monkeypatch, findings):
    """The summary of odd 2020, had it these findings."""
    results = Results.of(odd.warehouse, odd.warehouse.snapshot().current_run("odd", 2020))
    results.tables[FINDINGS][:] = [
        row_type(FINDINGS)(**finding_row(each, results.words), step="") for each in findings
    ]
    monkeypatch.setattr(Results, "of", lambda *_: results)
    return told(odd, 2020)


def test_the_summary_gives_a_doubt_on_every_figure_first_and_an_items_warning_once(odd, monkeypatch):
    found = [
        warning("key.item_reversed", "q1", item="q1", r=-0.2),
        warning("items.dead", "q1", item="q1", r=0.01, typical=0.3),
        warning("items.dead", "q2", item="q2", r=0.01, typical=0.3),
    ]
    before, after = told_of(odd, monkeypatch, found).split(" Model ")
    assert "Stronger students do worse on q1" in before
    assert "q2 hardly tells" in after
    assert "q1" not in after


def test_of_many_warnings_of_a_kind_the_summary_gives_the_worst_few_and_a_count(odd, monkeypatch):
    found = [warning("items.dead", f"q{n}", item=f"q{n}", r=0.09 - n / 200, typical=0.3) for n in range(12)]
    shown = told_of(odd, monkeypatch, found)
    assert shown.count("hardly tells") == 1
    assert re.search("q11 hardly tells .* applies to: q10, q9, q8, q7, q6 and 6 more", shown)


def test_the_summary_counts_the_findings_that_it_leaves_out(odd, monkeypatch):
    found = [warning("groups.dif", f"c{n}", column=f"c{n}", items=["q1"]) for n in range(9)]
    shown = told_of(odd, monkeypatch, found)
    assert shown.count("do differently") == 5
    assert "Warning 4 more are in the `findings` view." in shown


def test_a_comparison_gives_the_changes_of_sql(odd, compared):
    shown = compared(2020, 2021)
    for row in odd.sql("from cohort_changes where to_year = 2021 and is_determined").iter_rows(named=True):
        change = "{change:+.3f} ({change_low:+.3f} to {change_high:+.3f})".format(**row)
        shares = "{from_mastery:.3f} to {to_mastery:.3f}".format(**row)
        assert f"{NAMES[row['attribute']]} {shares} {change} rose" in shown
        assert change in told(odd, 2021)
    assert f"{FORMULA} not linked" in shown
    assert f"Levels {odd.sql('from levels where year = 2020 and level = 1')['name'].item()} 0." in shown


def test_unlinked_years_get_an_order_of_acquisition_and_no_change(compared):
    shown = compared(2021, 2022)
    assert shown.startswith("odd 2021 to 2022: unlinked Order of acquisition 2021 ")
    assert "+0." not in shown
