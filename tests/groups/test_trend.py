"""Schools over four years: 2021 is linked to 2020, 2022 too but without a Q-matrix, and 2023 is not."""

import numpy as np
import polars as pl
import pytest

from benchmarks.linking import HARDER
from benchmarks.students import ENTRIES, QMATRIX, Paper
from cdm_engine.groups.changes import Figures, ability_errors, are_renamed, margins, mastery_errors
from tasks.reports.contents.group_trend import GroupTrends
from tasks.reports.contents.results import Results
from tasks.reports.pages.rendering import render
from tests.reports.papers import section, text

STEADY = {f"school {n}": (60, 0) for n in range(12)}  # each one's students, and their mean ability
SCHOOLS = {
    2020: STEADY | {"up": (100, -0.5), "down": (100, 0.5), "<tiny>": (4, 0), "small": (12, 0)},
    2021: STEADY | {"up": (100, 0.5), "down": (100, -0.5), "<tiny>": (30, 0), "new": (30, 0)},
    2022: STEADY | {"up": (100, 0.5), "down": (4, 0), "new": (12, 0)},
    2023: STEADY,
}
STUDY = 'responses = { groups = ["school"] }\nmodels = { candidates = ["GDINA"], starts = 1 }\n'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("years")


@pytest.fixture(scope="module")
def years(new_board, folder):
    board = new_board()
    entries = pl.DataFrame(ENTRIES.astype(int), ["A1", "A2", "A3"], orient="row")
    entries.insert_column(0, pl.Series("item", QMATRIX.items)).write_csv(folder / "qmatrix.csv")
    for year, schools in SCHOOLS.items():
        sizes, means = zip(*schools.values(), strict=True)
        answers = Paper("discrete").answers(
            sum(sizes), year, np.repeat(means, sizes)[:, None], HARDER * (year > 2020)
        )
        rows = pl.DataFrame(answers.astype(int), QMATRIX.items, orient="row").with_row_index("student_id")
        rows.with_columns(school=np.repeat(list(schools), sizes)).write_csv(file := folder / f"{year}.csv")
        anchors = f"linking = {{ anchors = {list(QMATRIX.items[:15])} }}" if year in (2021, 2022) else ""
        (study := folder / f"{year}.toml").write_text(STUDY + anchors)
        board.ingest(file, year=year, study=study, qmatrix=folder / "qmatrix.csv" if year < 2022 else None)
    return board


def told(board, year, school, language=None):
    warehouse = board.warehouse
    results = Results.of(warehouse, warehouse.snapshot().current_run("small", year), language)
    comparison = warehouse.folder(warehouse.snapshot().current_product("comparison", "small"))
    trend = GroupTrends(results, comparison).of({"school": school})
    return None if trend is None else text(render("group_trend.html", results, trend=trend))


def test_schools_that_changed_are_told_so_and_a_harder_paper_is_no_change(years):
    rows = years.sql("""
        select group_name, from_year, to_year, verdict, count(*) from group_changes
        where verdict in ('rose', 'fell') group by all order by all""")
    is_steady = pl.col("group_name").is_in(list(STEADY))
    assert rows.filter(~is_steady).rows() == [
        ("down", 2020, 2021, "fell", 4),
        ("up", 2020, 2021, "rose", 4),
        ("up", 2020, 2022, "rose", 1),
    ]
    assert rows.filter(is_steady).height <= 1  # of 24 reports, each with a chance of one in twenty


def test_a_change_is_that_of_the_published_figures_and_near_its_students_true_one(years):
    rows = years.sql("""
        from group_changes as own
        join (select year as from_year, group_name, attribute, mastery as before from group_mastery)
            using (from_year, group_name, attribute)
        join (select year as to_year, group_name, attribute, mastery as after from group_mastery)
            using (to_year, group_name, attribute)
        where group_name = 'up'""")
    assert rows["change"].to_list() == pytest.approx((rows["after"] - rows["before"]).to_list())
    held = []
    for year in (2020, 2021):
        sizes, means = zip(*SCHOOLS[year].values(), strict=True)
        abilities = Paper("discrete").abilities(
            sum(sizes), np.repeat(means, sizes)[:, None], np.random.default_rng([0, year])
        )
        held.append((abilities[np.repeat(list(SCHOOLS[year]), sizes) == "up"] > 0).mean(axis=0))
    assert rows.sort("attribute")["change"].to_list() == pytest.approx(held[1] - held[0], abs=0.04)


def test_a_margin_allows_for_every_figure_on_the_page(years):
    rows = years.sql("""
        select distinct to_year, round(margin / (change_high - change) * 1.959964, 2) from group_changes
        where group_name = 'school 0' and margin is not null order by all""")
    assert rows.rows() == [(2021, 2.58), (2022, 2.33)]  # four tests, and two


def test_a_hidden_group_has_no_figure_on_either_side(years):
    rows = years.sql(
        "from group_changes where group_name = '<tiny>' or group_name = 'down' and to_year = 2022"
    )
    assert rows.select("to_year", "verdict", "from_value", "change", "margin").unique().rows() == [
        (2021, "hidden", None, None, None)
    ]


def test_neither_an_erasure_nor_one_corrected_script_moves_a_schools_change(years, folder, tmp_path):
    board, file = years.copy(tmp_path / "copy"), tmp_path / "2022.csv"
    changes = "select * exclude (comparison_id) from group_changes where to_year = 2022 order by all"
    levels = "select group_name, level, share, share_low, share_high from group_levels where year = 2022"
    board.cli("erase", "--student", 0, "--exam", "small", "--year", 2022, "--yes")
    assert board.sql(changes).equals(years.sql(changes))
    rows = pl.read_csv(folder / "2022.csv")
    rows.with_columns(pl.col(QMATRIX.items) * (pl.col("student_id") != 1)).write_csv(file)
    board.ingest(file, year=2022, study=folder / "2022.toml")
    assert board.sql("from findings where year = 2022 and code = 'groups.all_kept'").height
    assert board.sql(levels).equals(years.sql(levels))
    assert board.sql(changes)["change"].to_list() == pytest.approx(years.sql(changes)["change"].to_list())


@pytest.mark.parametrize(
    ("year", "school", "words"),
    [
        (2021, "up", "Up since 2020: Mean ability, A1, A2, A3."),
        (2021, "down", "Down since 2020: Mean ability, A1, A2, A3."),
        (2021, "school 0", "No change is beyond chance."),
        (2021, "new", "No group of this name has results in 2020."),
        (2021, "<tiny>", "figures for 2020 are hidden"),
        (2022, "up", "Up since 2020: Mean ability. "),
        (2022, "down", "no figures of its own"),
        (2023, "school 0", "2022 and 2023 are not linked"),
    ],
)
def test_a_schools_section_says_what_can_be_said(years, year, school, words):
    assert words in told(years, year, school)


def test_a_first_year_has_no_section_and_chinese_has_its_own_words(years):
    assert told(years, 2020, "up") is None
    assert "较 2020 年上升：平均能力、A1、A2、A3。" in told(years, 2021, "up", "zh")


def test_the_teachers_report_has_the_section(years, tmp_path):
    years.cli(
        "report",
        "--exam",
        "small",
        "--year",
        2021,
        "--each",
        "group",
        "--by",
        "school",
        "--out",
        tmp_path / "out",
    )
    assert "Up since 2020: Mean ability" in text(section((tmp_path / "out" / "up.html").read_text(), "trend"))


def test_schools_that_a_survey_numbers_afresh_have_no_trend(board, tmp_path):
    rng, (file, study) = np.random.default_rng(0), (tmp_path / name for name in ("year.csv", "study.toml"))
    study.write_text('responses = { groups = ["school", "sex"] }\nlinking = { anchors = "all" }')
    for year in (2020, 2021):
        answers = Paper("continuous").answers(800, year, np.repeat(rng.normal(0, 0.6, 40), 20)[:, None])
        rows = pl.DataFrame(answers.astype(int), QMATRIX.items, orient="row").with_row_index("student_id")
        rows.with_columns(school=pl.col("student_id") // 20, sex=pl.col("student_id") % 2).write_csv(file)
        board.ingest(file, year=year, study=study)
    found = board.sql("select distinct grouped_by, verdict = 'renamed', change is null from group_changes")
    assert sorted(found.rows()) == [("school", True, True), ("sex", False, False)]
    assert "named afresh" in told(board, 2021, "7")


@pytest.mark.parametrize(("spread", "lasting"), [(0, 0), (1, 0.5), (2, 0.8), (10, 0.8)])
def test_schools_that_are_alike_or_keep_their_order_are_not_taken_for_renamed(spread, lasting):
    """`spread` is that of their true means, in standard errors, and `lasting` those means' correlation."""
    covariance = spread**2 * np.array([[1, lasting], [lasting, 1]]) + np.eye(2)
    cohorts = np.random.default_rng(0).multivariate_normal([0, 1], covariance, (200, 40))
    assert np.mean([are_renamed(*each.T, np.full(40, np.sqrt(2))) for each in cohorts]) < 0.05


def test_the_links_error_is_all_that_is_left_for_a_whole_cohort_and_grows_away_from_its_mean():
    whole = Figures(np.array([0.5, 2.5]), np.full(2, 0.3), np.ones(2))
    errors = ability_errors(whole, whole, np.diag([0.3**2, 0.2**2]), 0.5)
    assert errors == pytest.approx([0.3, 0.5], abs=0.001)


def test_small_schools_that_have_not_changed_are_seldom_told_so_at_any_mastery():
    rng, size = np.random.default_rng(0), 12
    for true in (0.05, 0.2, 0.5):
        counts = rng.binomial(size, true, (2, 20_000))
        centres = (counts + 3 / 8) / (size + 3 / 4)
        before, after = map(Figures, counts / size, np.sqrt(centres * (1 - centres) / size), np.zeros((2, 1)))
        least = margins(mastery_errors(before, after, 0, true), np.array(4))
        assert np.mean(np.abs(after.value - before.value) > least) < 0.05 / 4
