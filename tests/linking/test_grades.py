"""A grade on totals stays on totals, and every view gives it one share."""

import html
import io
import re
from functools import partial

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from scipy.stats import norm

from tasks.reports.terminal.summary import summary
from warehouse.errors import Refusal

ITEMS = [f"q{n:02}" for n in range(24)]
WORTH = np.tile([1, 1, 2], 8)  # the dearer items are all or nothing
SLOPES, DIFFICULTY = np.linspace(0.9, 1.8, 24), np.resize(np.linspace(-1.6, 1.2, 7), 24)
HARDER = DIFFICULTY + 0.7 * (np.arange(24) >= 9)
BOUNDARIES = [9, 16, 23, 28]
GRADED, SAME = f"levels = {{ boundaries = {BOUNDARIES} }}\n", 'linking = { anchors = "all" }\n'
ANCHORED = f"linking = {{ anchors = {ITEMS[:9]} }}\n"
SHARES = {
    "levels": "select level, ability_students / sum(ability_students) over () from levels where year = 2021",
    "by state": "select level, students / sum(students) over () from levels where year = 2021",
    "group_levels": "select distinct level, cohort_share from group_levels where year = 2021",
    "linked_levels": "select level, share from linked_levels where year = 2021",
    "level_changes": "select level, to_share from level_changes",
} | {
    view: f"select ability_level, count(*) / sum(count(*)) over () from {view} where year = 2021 group by 1"
    for view in ("knowledge_states", "linked_abilities")
}


@pytest.fixture(scope="module")
def sit(tmp_path_factory):
    def files(study, seed, difficulty=DIFFICULTY, students=4000, gain=0.0, edit=lambda rows: rows):
        folder, rng = tmp_path_factory.mktemp("year"), np.random.default_rng(seed)
        chances = expit(SLOPES * (rng.normal(gain, size=(students, 1)) - difficulty))
        marks = pl.DataFrame(WORTH * (rng.random(chances.shape) < chances), ITEMS, orient="row")
        number = pl.int_range(pl.len())
        edit(marks.with_columns(student_id=pl.format("s{}", number), sex=number % 2)).write_csv(
            folder / "r.csv"
        )
        (folder / "study.toml").write_text(f'{study}responses = {{ groups = ["sex"] }}')
        return {"files": folder / "r.csv", "study": folder / "study.toml"}

    return files


@pytest.fixture(scope="module")
def first(new_board, sit):
    board = new_board()
    board.ingest(**sit(GRADED, 0))
    return board


@pytest.fixture
def board(first, tmp_path):
    return first.copy(tmp_path / "copy")


@pytest.fixture(scope="module")
def harder(first, sit, tmp_path_factory):
    board = first.copy(tmp_path_factory.mktemp("harder") / "copy")
    board.ingest(year=2021, **sit(ANCHORED, 1, HARDER))
    return board


def boundaries(board, year=2021):
    return board.sql(f"from level_cuts where year = {year} order by level")["score_from"].to_list()


def said(board, year=2021):
    return " ".join(
        summary(board.warehouse, board.warehouse.snapshot().current_run("small", year).run_id).split()
    )


def page(board, tmp_path, *options):
    done = board.cli("report", "--exam", "small", "--year", 2021, *options, "--out", tmp_path / "page.html")
    assert done.exit_code == 0, done.stderr
    return html.unescape((tmp_path / "page.html").read_text("utf-8"))


def share_below(difficulty):
    """At each total, from the true items: their generating polynomials multiplied, over normal abilities."""
    shares = 0
    for theta in norm.ppf((np.arange(2000) + 0.5) / 2000):
        product = np.ones(1)
        for worth, chance in zip(WORTH, expit(SLOPES * (theta - difficulty)), strict=True):
            product = np.convolve(product, [1 - chance, *[0] * (worth - 1), chance])
        shares += product / 2000
    return np.append(0, np.cumsum(shares))


def test_a_real_exam_keeps_its_boundaries_on_the_same_paper(shared_data, new_board, tmp_path):
    board, rows = new_board(), pl.read_csv(shared_data / "czmatura" / "responses.csv")
    rows = rows.drop("school_type", "first_attempt").sample(fraction=1, shuffle=True, seed=0)
    studies = {2020: "levels = { boundaries = [17, 26, 34, 44] }", 2021: SAME}
    for (year, study), half in zip(studies.items(), rows.iter_slices(7851), strict=True):
        half.write_csv(tmp_path / "r.csv")
        (tmp_path / "study.toml").write_text(study)
        board.ingest(tmp_path / "r.csv", year=year, study=tmp_path / "study.toml")
    totals = half.select("student_id", total=pl.sum_horizontal(pl.exclude("student_id")))
    told = board.sql(
        "select student_id::bigint as student_id, ability_level from knowledge_states where year = 2021"
    )
    both = told.join(totals, "student_id")
    assert both["ability_level"].to_list() == list(
        1 + np.searchsorted([17, 26, 34, 44], both["total"], "right")
    )
    assert "same paper as in 2020, so their boundaries stay at 17, 26, 34, 44" in said(board)


def test_equated_boundaries_agree_with_a_calculation_from_the_true_items(harder):
    true = np.interp(share_below(DIFFICULTY)[BOUNDARIES], share_below(HARDER), np.arange(34))
    found = harder.sql("from equated_boundaries order by level")
    assert (np.abs(found["unrounded"].to_numpy() - true) < 2.5 * found["standard_error"].to_numpy()).all()
    assert found["standard_error"].is_between(0.05, 0.25).all()
    assert boundaries(harder) == found["score_from"].to_list() == found["unrounded"].round().to_list()
    assert (np.array(BOUNDARIES) - true > 2).all()


def test_equal_cohorts_get_each_grades_share_to_within_what_one_mark_holds(harder):
    shares = harder.sql("select from_share, to_share from level_changes order by level").to_numpy()
    one_mark = np.diff(share_below(HARDER))[np.array(boundaries(harder), int)]
    assert (np.abs(np.diff(shares.cumsum(axis=0)[:-1]).ravel()) < one_mark).all()


def test_every_view_gives_one_share_for_a_grade(harder):
    shares = {view: dict(harder.sql(query).rows()) for view, query in SHARES.items()}
    assert len(shares["levels"]) == 5
    for view, own in shares.items():
        assert own == pytest.approx(shares["levels"]), view


def test_a_conversion_gives_the_grade_of_its_total_on_either_paper(harder):
    rows = harder.sql("from score_conversions where year = 2021 order by total_score")
    assert rows["total_score"].to_list() == list(range(33))
    by_earlier = 1 + np.searchsorted(BOUNDARIES, rows["equated_total"].round(), "right")
    assert rows["ability_level"].to_list() == rows["equated_level"].to_list() == list(by_earlier)
    assert harder.sql(
        "from knowledge_states anti join score_conversions using (run_id, total_score, ability_level)"
    ).is_empty()


def test_the_summary_and_reports_give_equated_boundaries_with_their_errors(harder, tmp_path):
    totals = ", ".join(f"{each:g}" for each in boundaries(harder))
    for text in (said(harder), page(harder, tmp_path), page(harder, tmp_path, "--technical")):
        assert (
            f"boundaries are {totals}. They are equated from those of 2020, which were 9, 16, 23, 28" in text
        )
        assert re.search(r"standard errors of that equating are 0\.\d\d, ", text)
    assert "等值得出" in page(harder, tmp_path, "--language", "zh")


def test_nobody_graded_on_their_total_is_given_a_chance_of_the_true_level(harder, tmp_path):
    assert "true level" not in page(harder, tmp_path, "--student", "s1")
    assert harder.sql("select count(ability_level_probability) from knowledge_states").item() == 0
    assert harder.sql("from levels")["accuracy"].is_between(0.5, 1).all()


def test_stated_boundaries_win_and_the_equated_ones_stand_beside_them(board, harder, sit):
    board.ingest(year=2021, **sit(f"{ANCHORED}levels = {{ boundaries = [8, 15, 20, 27] }}\n", 1, HARDER))
    assert boundaries(board) == [8, 15, 20, 27]
    assert board.sql("from equated_boundaries")["score_from"].to_list() == boundaries(harder)
    assert re.search("set their boundaries at 8, 15, 20, 27. Equated from .* they would be", said(board))
    assert "levels mean what they meant" not in said(board)


def test_grades_are_not_compared_with_levels_of_another_kind(board, sit):
    board.ingest(year=2021, **sit(f"{SAME}levels = {{ boundaries = [16] }}\n", 1, students=500))
    board.ingest(year=2022, **sit(f"{SAME}levels = {{ cuts = [0.0] }}\n", 2, students=500))
    assert board.sql("select count(change) from level_changes").item() == 0
    assert "levels mean what they meant" not in said(board, 2022)
    assert board.sql("select distinct year, base_year from linked_levels order by 1")[
        "base_year"
    ].to_list() == [2020, 2021, 2022]
    assert (
        board.cli("report", "--exam", "small", "--trend", "--out", board.root.with_name("t.html")).exit_code
        == 0
    )


def test_a_stronger_year_on_the_first_paper_again_gets_the_first_boundaries_back(harder, sit, tmp_path):
    board = harder.copy(tmp_path / "copy")
    board.ingest(year=2022, **sit(ANCHORED, 2, gain=0.4))
    assert boundaries(board, 2022) == BOUNDARIES


@pytest.mark.parametrize(
    ("edit", "change"),
    [
        (lambda rows: rows.drop(ITEMS[2], ITEMS[5]), -1),
        (lambda rows: rows.with_columns(pl.col(ITEMS[:4]) * 2), 1),
    ],
)
def test_a_paper_with_items_dropped_or_worth_more_is_a_new_one(board, sit, edit, change):
    board.ingest(year=2021, **sit(SAME, 1, edit=edit))
    assert (change * (np.array(boundaries(board)) - BOUNDARIES) >= 1).all()


def test_items_that_count_but_are_not_in_the_qmatrix_are_equated_too(new_board, harder, sit, tmp_path):
    board, qmatrix = new_board(), tmp_path / "q.csv"
    pl.DataFrame({"item": ITEMS[:16], "A": [1, 0] * 8, "B": [0, 1] * 8}).write_csv(qmatrix)
    for year, files in {2020: sit(GRADED, 0), 2021: sit(ANCHORED, 1, HARDER)}.items():
        quick = "models = { candidates = ['DINA'], starts = 1 }\nresponses = { items = ['q*'], "
        files["study"].write_text(files["study"].read_text().replace("responses = { ", quick))
        board.ingest(year=year, qmatrix=qmatrix, **files)
    assert board.sql("from ability_items where year = 2021").height == 16
    found, whole = (each.sql("from equated_boundaries")["unrounded"].to_list() for each in (board, harder))
    assert found == pytest.approx(whole, abs=0.15)


def test_a_new_paper_that_cannot_be_equated_is_not_graded_on_ability(board, sit):
    with pytest.raises(Refusal, match=r"2020 was graded on the total score.*State `boundaries`"):
        board.ingest(year=2021, **sit(f"linking = {{ anchors = {ITEMS[:2]} }}\n", 1, HARDER, 500))


def test_equated_boundaries_reach_a_teacher_and_a_district(harder, sit, new_board, tmp_path):
    harder.cli("export", "calibration", "--year", 2021, "--out", calibration := tmp_path / "paper.zip")
    files, district = sit("", 3, HARDER, 600), new_board()
    printed = harder.cli("score", files["files"], "--calibration", calibration, "--format", "csv").stdout
    district.ingest(**files, calibration=calibration)
    for rows in (pl.read_csv(io.StringIO(printed)), district.sql("from knowledge_states")):
        expected = 1 + np.searchsorted(boundaries(harder), rows["total_score"], "right")
        assert rows["ability_level"].to_list() == list(expected)


def test_a_choice_of_two_like_essays_keeps_the_boundaries_of_one_essay(new_board, sit):
    def essays(rows, names):
        ability = rows.select(pl.sum_horizontal(ITEMS)).to_series().to_numpy() / WORTH.sum()
        marks = pl.Series(np.random.default_rng(len(names)).binomial(20, 0.3 + 0.5 * ability))
        turn = pl.int_range(pl.len()) // 2 % len(names)
        return rows.with_columns(pl.when(turn == n).then(marks).alias(name) for n, name in enumerate(names))

    board, stated = new_board(), [17, 26, 36, 43]
    for year, study, names in (
        (2020, f"levels = {{ boundaries = {stated} }}\n", ["e1"]),
        (2021, f"linking = {{ anchors = {ITEMS} }}\n", ["e2", "e3"]),
    ):
        files = sit(study, year, edit=partial(essays, names=names))
        choice = f"electives = [{names}], " * (len(names) > 1)
        files["study"].write_text(f"{study}responses = {{ {choice}items = ['q*', 'e*'] }}")
        board.ingest(year=year, **files)
    assert board.sql("from equated_boundaries")["unrounded"].to_list() == pytest.approx(stated, abs=0.5)


def in_booklets(rows):
    odd = pl.int_range(pl.len()) % 2 == 1
    return rows.with_columns(pl.when(odd).then(pl.col(ITEMS[:6])), pl.when(~odd).then(pl.col(ITEMS[6:12])))


@pytest.mark.parametrize(
    "edit", [in_booklets, lambda rows: rows.with_columns(pl.col(ITEMS).replace(0, -0.5))]
)
def test_the_same_items_in_booklets_or_with_penalties_are_a_new_paper(board, sit, edit, new_board, tmp_path):
    files = sit(SAME, 1, edit=lambda rows: edit(rows.with_columns(pl.col(ITEMS).cast(float))))
    board.cli("export", "calibration", "--year", 2020, "--out", calibration := tmp_path / "paper.zip")
    board.ingest(year=2021, **files)
    before, after = board.sql("select from_share, to_share from level_changes order by level").to_numpy().T
    assert after.cumsum() == pytest.approx(before.cumsum(), abs=0.04)
    with pytest.raises(Refusal, match=r"another paper.*State `boundaries` under \[levels\]\."):
        new_board().ingest(files["files"], calibration=calibration)


def test_equating_never_leaves_a_grade_without_a_total(new_board, sit):
    board = new_board()
    board.ingest(**sit("levels = { boundaries = [14, 15, 16, 17] }\n", 0, students=500))
    with pytest.raises(Refusal, match="no total would earn some of the grades"):
        board.ingest(year=2021, **sit(ANCHORED, 1, students=500, edit=lambda rows: rows.drop(ITEMS[12:])))


def test_names_must_fit_the_grades_that_a_year_keeps(board, sit):
    with pytest.raises(Refusal, match="keeps the 5 grades of 2020, but `names`"):
        board.ingest(year=2021, **sit(f"{SAME}levels = {{ names = ['C', 'B', 'A'] }}\n", 1, students=500))


def test_groups_keep_no_grades_that_rest_on_other_boundaries(board, sit):
    """Five re-marked scripts tip an equated boundary to the next mark."""

    def remarked(rows):
        is_late = pl.int_range(pl.len()) < 5
        return rows.with_columns(pl.when(is_late).then(0).otherwise(item).alias(item) for item in ITEMS[9:])

    board.ingest(year=2021, **sit(ANCHORED, 1, HARDER, 500))
    before = boundaries(board)
    board.ingest(year=2021, **sit(ANCHORED, 1, HARDER, 500, edit=remarked))
    assert boundaries(board) != before
    shares = board.sql(
        "select avg(share), max(cohort_share) from group_levels where year = 2021 group by level"
    )
    assert shares[:, 0].to_list() == pytest.approx(shares[:, 1].to_list())
