"""Comparisons as a board meets them: through ingests, views and `cogpath compare`."""

import json
from dataclasses import replace

import polars as pl
import pytest

from tasks.products.comparison import pairs
from tasks.reports.contents.results import Results
from tasks.reports.contents.standards import scale_note
from tests.shortcuts import FULL_CHAINS
from warehouse.errors import Refusal

CHANGES = "select * exclude (comparison_id) from cohort_changes order by all"


@pytest.fixture(scope="module")
def years(papers):
    """2021 is stronger, on a harder paper. 2022 is as strong and renames it. 2023 declares no anchors."""
    harder = dict.fromkeys(range(9, 18), -0.7)
    later = papers.truth(0.5, harder | {0: 1.5})
    renamed = replace(later, qmatrix=replace(later.qmatrix, items=tuple(f"q{n}" for n in range(1, 19))))
    names = ["2021,2022", *(f"item{n:02},Q{n}" for n in range(1, 19))]
    return {
        2020: papers.files(papers.truth(), 1),
        2021: papers.files(papers.truth(0.5, harder), 2, anchors=["item", *papers.items[:9]]),
        2022: papers.files(renamed, 3, anchors=names),
        2023: papers.files(
            replace(papers.truth(0.5, dict.fromkeys(range(18), -0.2)), qmatrix=renamed.qmatrix), 4
        ),
    }


@pytest.fixture(scope="module")
def linked(new_board, years):
    board = new_board()
    for year in sorted(years):
        board.ingest(year=year, **years[year])
    return board


def test_each_year_is_linked_with_the_one_before_it(linked, papers):
    links = linked.sql("select from_year, to_year, link, anchors, drifted_anchors from cohort_links")
    assert links.rows() == [
        (2020, 2021, "anchored", 9, 0),
        (2021, 2022, "same_form", 18, 1),
        (2022, 2023, "unlinked", 0, 0),
    ]
    rise = linked.sql("from cohort_changes where to_year = 2021")
    assert rise["change"].to_list() == pytest.approx(
        papers.truth(0.5).mastery - papers.base.mastery, abs=0.04
    )
    assert (rise["change_low"] > 0).all()
    assert linked.sql("select item, from_item from anchor_items where has_drifted").rows() == [
        ("q1", "item01")
    ]


def test_a_harder_paper_under_the_old_labels_claims_nothing(linked):
    for view in ("cohort_changes", "level_changes"):
        rows = linked.sql(
            f"select distinct link, change, change_low, change_high from {view} where to_year = 2023"
        )
        assert rows.rows() == [("unlinked", None, None, None)]
    assert linked.sql("from state_changes where to_year = 2023").is_empty()
    assert linked.sql("select distinct base_year, change from mastery_trend where year = 2023").rows() == [
        (2023, None)
    ]
    assert linked.sql("from order_changes where to_year = 2023").height == 3
    assert linked.sql("select distinct base_year from standards where year = 2023").item() == 2023
    for findings in ("comparison_findings where to_year = 2023", "findings where year = 2023"):
        assert linked.sql(f"from {findings} and contains(message, '--anchors')").height == 1


def test_levels_keep_the_base_years_cuts(linked):
    cuts = linked.sql(
        "select list(theta_from order by level) from linked_levels where year < 2023 group by year"
    )
    assert cuts.unique().to_series().to_list() == [
        linked.sql("from levels where year = 2020")["theta_from"].to_list()
    ]
    top = linked.sql("from level_changes where level = 3 and to_year < 2023 order by to_year")
    assert top["change_low"][0] > 0
    assert top["change_low"][1] < 0 < top["change_high"][1]


def test_a_linked_year_gives_one_answer_in_every_view(linked):
    assert linked.sql("select distinct base_year from standards where year < 2023").item() == 2020
    rows = linked.sql("""
        select avg(own.theta) as theta, max(abs(linked.theta - own.theta)) as apart,
               bool_and(linked.ability_level = own.ability_level) as same_levels
        from linked_abilities as linked join knowledge_states as own using (exam, year, run_id, student_id)
        group by year order by year""")
    assert rows["theta"][1] == pytest.approx(linked.sql("from cohort_links")["ability_change"][0], abs=0.02)
    assert rows["apart"].max() < 1e-6
    assert rows["same_levels"].all()
    told = linked.sql(
        "select avg(probability) from student_mastery where year = 2022 group by attribute order by attribute"
    )
    for query in (
        "select mastery from attribute_mastery where year = 2022",
        "select to_mastery from cohort_changes where to_year = 2022",
        "select mastery from mastery_trend where year = 2022",
    ):
        assert linked.sql(f"{query} order by attribute").to_numpy() == pytest.approx(told.to_numpy())
    levels = linked.sql("select ability_students / 3000 from levels where year = 2021").to_numpy()
    assert linked.sql("select to_share from level_changes where to_year = 2021").to_numpy() == pytest.approx(
        levels
    )


def test_reports_can_say_whose_standard_a_year_is_on(linked):
    notes = [
        scale_note(Results.of(linked.warehouse, run))
        for run in linked.warehouse.snapshot().current_runs("small")
    ]
    assert ["on the standard of 2020" in note for note in notes] == [False, True, True, False]
    assert "on the scale of 2023 alone" in notes[3]


def test_correcting_the_base_changes_no_later_year_until_that_is_ingested_again(
    linked, papers, years, tmp_path
):
    board, standing = linked.copy(tmp_path / "copy"), "from runs where is_current and year = 2021"
    old = board.sql(standing).row(0, named=True)
    assert (old["standard_is_replaced"], board.ingest(year=2021, **years[2021])) == (False, old["run_id"])
    base = board.ingest(year=2020, **papers.files(papers.truth(), 6))
    assert board.sql(standing).select("run_id", "standard_is_replaced").row(0) == (old["run_id"], True)
    assert "ingest 2021 again" in board.cli("compare", "--to", 2021).stdout
    assert board.ingest(year=2021, **years[2021]) != old["run_id"]
    assert board.sql(standing).select("standard_run_id", "standard_is_replaced").row(0) == (base, False)


def test_years_that_are_held_together_share_a_standard_and_are_approved_in_turn(linked, board, years):
    first = board.ingest(year=2020, hold=True, **years[2020])
    second, approval = board.ingest(year=2021, **years[2021]), ("--by", "Head", "--reason", "checked")
    standing = "select status, standard_run_id, standard_is_replaced from runs where year = 2021"
    assert board.sql(standing).row(0) == ("held", first, False)
    assert f"held as run {first}" in board.cli("approve", second, *approval).stderr
    for run in (first, second):
        assert board.cli("approve", run, *approval).exit_code == 0
    mastery = "from attribute_mastery where year < 2022 order by year, attribute"
    assert board.sql(mastery).equals(linked.sql(mastery))


def test_a_year_is_not_approved_on_the_standard_of_a_discarded_run(board, years):
    first = board.ingest(year=2020, hold=True, **years[2020])
    second, decision = board.ingest(year=2021, **years[2021]), ("--by", "Head", "--reason", "checked")
    assert board.cli("discard", first, *decision).exit_code == 0
    assert "standard of 2020, which was discarded" in board.cli("approve", second, *decision).stderr
    assert board.sql("from attribute_mastery").is_empty()


def test_years_without_a_qmatrix_are_linked_by_ability(board, years, tmp_path):
    for year in (2020, 2021):
        board.ingest(year=year, **{role: file for role, file in years[year].items() if role != "qmatrix"})
    assert board.sql("from cohort_links")["ability_change_low"].item() > 0.2
    assert board.sql("from level_changes where level = 3")["change_low"].item() > 0
    assert "Mastery" not in board.cli("compare").stdout
    board.cli("report", "--exam", "small", "--trend", "--out", tmp_path / "trend.html")
    assert "From 2020 to 2021, mean ability rose." in (tmp_path / "trend.html").read_text()


def test_the_trend_chains_the_links(linked):
    total = linked.sql("select sum(change) from cohort_changes where attribute = 'A1'").item()
    trend = linked.sql("from mastery_trend where attribute = 'A1' and year = 2022").row(0, named=True)
    assert (trend["base_year"], trend["change"]) == (2020, pytest.approx(total))


def test_a_correction_relinks_only_its_own_year_and_a_rollback_undoes_it(
    linked, papers, tmp_path, monkeypatch
):
    board, calls, link = linked.copy(tmp_path / "copy"), [], pairs.link_cohorts
    monkeypatch.setattr(pairs, "link_cohorts", lambda *given: calls.append(given) or link(*given))
    study = '[linking]\nbase_year = 2021\nsame = [{2020 = "item01", 2023 = "item01"}]\nanchors = []\n'
    run = board.ingest(year=2023, **papers.files(papers.truth(), 5, study=study))
    assert len(calls) == 1  # 2020 lies before the base year, so it was no standard
    links = board.sql("select from_year, link, to_run_id from cohort_links where to_year = 2023 order by 1")
    assert links.rows() == [(2020, "anchored", run), (2022, "unlinked", run)]
    scales = board.sql("from ability_scales order by year")
    assert scales["base_year"].to_list() == [2021, 2021, 2021, 2023]
    assert scales["mean"][1] == pytest.approx(linked.sql("from ability_scales")["mean"][1])
    assert board.cli("rollback", "--year", 2023).exit_code == 0
    assert board.sql(CHANGES).equals(linked.sql(CHANGES))
    assert board.sql(f"from history.cohort_links where to_run_id = '{run}'").height == 2


def test_compare_tells_each_pair(linked):
    text = linked.cli("compare").stdout
    for words in ("2020 to 2021: anchored", "rose", "q1 drifted", "2022 to 2023: unlinked", "--anchors FILE"):
        assert words in text
    assert "Mastery" not in linked.cli("compare", "--to", 2023).stdout
    rows = json.loads(linked.cli("compare", "--from", 2020, "--to", 2021, "--format", "json").stdout)
    assert [row["change"] for row in rows] == linked.sql("from cohort_changes where to_year = 2021")[
        "change"
    ].to_list()


def test_the_first_year_to_the_last_is_one_figure_in_sql_in_compare_and_in_the_report(linked, tmp_path):
    board = linked.copy(tmp_path / "copy")
    board.cli("rollback", "--year", 2023, "--withdraw")
    before, span = board.warehouse.snapshot(), ("compare", "--from", 2020, "--to", 2022)
    ends = ("change", "change_low", "change_high")
    stored = board.sql("from mastery_trend where year = 2022").select(ends)
    assert pl.DataFrame(json.loads(board.cli(*span, "--format", "json").stdout)).select(ends).equals(stored)
    board.cli("report", "--exam", "small", "--trend", "--out", tmp_path / "trend.html")
    page = (tmp_path / "trend.html").read_text()
    assert "From 2020 to 2022, mastery rose in 3 skills." in page
    for change, low, high in stored.rows():
        assert f"{100 * low:+.1f} to {100 * high:+.1f}" in page
        assert all(f"{change:+.3f} ({low:+.3f}" in board.cli(*words).stdout for words in (span, ["compare"]))
    assert board.warehouse.snapshot() == before


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--to", 2030], "no current run"),
        (["--to", 2020], "No other year"),
        (["--exam", "other"], "two years"),
    ],
)
def test_compare_says_why_it_cannot(linked, options, words):
    result = linked.cli("compare", *options)
    assert result.exit_code
    assert words in result.stderr


@pytest.mark.parametrize(
    ("anchors", "words"),
    [
        (["name", "item01"], "needs a column headed `item`"),
        (["2020,2021", "item01,item02", "item03,ITEM02"], "More than one anchor is called"),
    ],
)
def test_a_faulty_anchors_file_is_refused(board, papers, anchors, words):
    with pytest.raises(Refusal, match=words):
        board.ingest(**papers.files(papers.truth(), 1, 600, anchors=anchors))


def test_the_real_cohorts_of_pie_link(new_board, shared_data, tmp_path):
    board = new_board(shortcuts=FULL_CHAINS)
    pie, study = shared_data / "pie", tmp_path / "study.toml"
    order = '["baseline", "midway", "end_of_unit"]'
    study.write_text(f'[responses]\nsitting_column = "time"\nsitting = "last"\nsitting_order = {order}\n')
    for year, name, more in (
        (2024, "pilot", {"study": study, "anchors": pie / "anchors.csv"}),
        (2025, "field-test", {}),
    ):
        board.ingest(pie / name / "responses.csv", year=year, qmatrix=pie / name / "qmatrix.csv", **more)
    rows = board.sql("from cohort_changes")
    assert rows["link"].to_list() == ["anchored"] * 3
    assert rows["change"].is_not_null().equals(rows["is_determined"])
    assert "L1  not determined (-" in board.cli("compare").stdout
    # 16 of 17 got 00592 right, then 76 of 77: its success lies on a bound, which is no drift.
    # 14415 went from 9 of 17 to 73 of 77. That is the most suspect move, but 17 students cannot prove it.
    anchors = board.sql("from anchor_items order by p_value")
    assert anchors["item"][0] == "14415"
    assert not anchors["has_drifted"].any()
