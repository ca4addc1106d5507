"""From files to the views and reports of growth."""

import re
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from benchmarks.growth import cohort, paper
from tasks.products.growth.groups import _shown
from tasks.reports.contents.results import Results
from tasks.reports.contents.standards import scale_note
from tests.growth.reading import OPEN, read_every_page
from warehouse.errors import Refusal

STUDY = """
qmatrix = "q.csv"
[responses]
groups = ["class"]
{responses}
[models]
candidates = ["DINA"]
[linking]
anchors = {anchors}
"""
ALL = 'sitting_column = "term"\nsitting = "all"\nsitting_order = ["autumn", "spring"]'
MEANS = "select distinct leavers_score, stayers_score from growth_sittings where position = 1"
DRIFTED = paper(3).items[9]


@pytest.fixture(scope="module")
def school(tmp_path_factory):
    """500 students. The first 40 leave after the autumn, the last 20 join in spring, and one anchor leaks."""
    folder, q, drawn = tmp_path_factory.mktemp("school"), paper(3), cohort("in order", 500, 1, attributes=3)
    pl.DataFrame(q.entries.astype(int), q.attributes).with_columns(item=pl.Series(q.items)).write_csv(
        folder / "q.csv"
    )
    number = np.arange(500)
    labels = {
        "student_id": pl.Series([f"s{n}" for n in number]),
        "class": pl.Series(np.where(number % 2, "<a>", "b")),
    }
    autumn, spring = (
        pl.DataFrame(each.answers, q.items).with_columns(**labels) for each in drawn.panel.papers
    )
    spring = spring.with_columns(spring[DRIFTED] | pl.Series(number % 5 > 0).cast(pl.Int8))
    terms = {"autumn": autumn[:480], "spring": spring[40:]}

    def files(name, rows, responses="", anchors='"all"'):
        rows.write_csv(folder / f"{name}.csv")
        (folder / f"{name}.toml").write_text(STUDY.format(responses=responses, anchors=anchors))
        return {"files": folder / f"{name}.csv", "study": folder / f"{name}.toml"}

    whole = pl.concat(rows.with_columns(term=pl.lit(term)) for term, rows in terms.items())
    return SimpleNamespace(drawn=drawn, files=files, whole=whole, **terms)


@pytest.fixture(scope="module")
def followed(school, new_board):
    board = new_board(shortcuts=())
    board.ingest(**school.files("all", school.whole, ALL), exam="maths")
    return board


@pytest.fixture
def board(followed, tmp_path):
    return followed.copy(tmp_path / "warehouse")


def test_a_file_of_all_sittings_gives_a_run_each_and_their_growth(school, followed):
    assert followed.sql("select exam from runs")["exam"].to_list() == ["maths@autumn", "maths@spring"]
    sittings = followed.sql(
        "select sitting, students, matched, leavers from growth_sittings order by position"
    )
    assert sittings.rows() == [("autumn", 480, 0, 40), ("spring", 460, 440, 0)]
    before, after = school.drawn.panel.states[school.drawn.paths]
    found = followed.sql("from attribute_transitions order by attribute")
    assert found["gain"].to_numpy() == pytest.approx((after & ~before).sum(0) / (~before).sum(0), abs=0.07)
    assert found["direction"].to_list() == ["unclear", "growth", "growth"]  # A1 rose by 2 points
    assert followed.sql("select item from growth_anchors where not is_used").item() == DRIFTED
    assert followed.sql("from group_transitions").height == 6
    assert followed.sql("select mastery_model from growth_fit").item() == "discrete"
    abilities = followed.sql("select group_name, students, change_low > 0 from ability_growth order by 1")
    assert abilities.rows() == [("<a>", 220, True), ("b", 220, True), (None, 440, True)]


def test_a_sitting_says_that_it_shares_no_scale_with_the_others_of_its_year(followed):
    run = followed.warehouse.snapshot().current_run("maths@spring", 2020)
    assert "Each sitting has a scale of its own" in scale_note(Results.of(followed.warehouse, run))


def test_an_exams_export_covers_its_sittings(followed, tmp_path):
    followed.cli("export", "knowledge_states", "--exam", "maths", "--out", tmp_path / "states.parquet")
    assert set(pl.read_parquet(tmp_path / "states.parquet")["exam"]) == {"maths@autumn", "maths@spring"}


def test_a_group_of_which_few_sat_twice_is_hidden_with_a_second():
    groups = np.repeat([0, 1, 2], [30, 40, 50])
    assert list(_shown([groups], np.arange(120) >= 27, 10, np.ones(120))[0]) == [2]


def test_validate_knows_a_file_of_sittings_that_another_year_has(school, followed):
    given = school.files("all", school.whole, ALL)
    words = ("validate", given["files"], "--study", given["study"], "--exam", "maths", "--year", 2021)
    assert "2020" in followed.cli(*words).stderr


def test_each_student_gets_their_own_probability(school, followed):
    rows = followed.sql("from student_growth order by student_id[2:]::int, attribute")
    before, after = school.drawn.panel.states[school.drawn.paths[:, 40:480]].reshape(2, -1)
    assert np.mean((rows["probability_gained"].to_numpy() > 0.5) == (after & ~before)) > 0.9
    for verdict, real in {
        "gained": after & ~before,
        "kept": after & before,
        "not_yet": ~(after | before),
    }.items():
        assert real[rows["verdict"].to_numpy() == verdict].mean() > 0.9


@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_board_a_class_and_a_student_each_have_a_report(followed, tmp_path, language):
    def page(*options):
        out = tmp_path / "page.html"
        done = followed.cli(
            "report", "--exam", "maths", "--growth", "--language", language, "--out", out, *options
        )
        assert done.exit_code == 0, done.stderr
        return out.read_text()

    whole, one_class, student = page(), page("--group", "class=<a>"), page("--student", "s41")
    assert "<svg" in whole
    assert "&lt;a&gt;" in whole
    assert ">s41<" not in whole
    assert ">s41<" in one_class
    assert ">s42<" not in one_class
    assert "<a>" not in one_class
    assert "s41" in student
    assert "s43" not in student
    stuck, missed = (
        re.search(f'id="{part}">(.*?)</section>', one_class, re.S)[1] for part in ("stuck", "missed")
    )
    assert one_class.index(stuck) < one_class.index(missed) < one_class.index("<table")
    assert set(re.findall("<li>s(.*?)<", missed)) == {str(n) for n in (*range(1, 40, 2), *range(481, 500, 2))}
    lacking = followed.sql("from student_growth where verdict in ('not_yet', 'lost', 'lacking')")[
        "student_id"
    ]
    assert sorted(re.findall("<li>(.*?)<", stuck)) == sorted(each for each in lacking if int(each[1:]) % 2)


def test_no_page_contradicts_a_sitting_despite_absences_and_a_leak(followed, tmp_path):
    seen = read_every_page(followed, "maths", tmp_path / "pages")
    assert seen["pages"] == 440
    assert seen["Newly gained"] > 100 < seen[OPEN]


def test_every_student_and_class_gets_a_page_at_once(followed, tmp_path):
    words = ("report", "--exam", "maths", "--growth", "--by", "class", "--each")
    assert (
        "220 reports" in followed.cli(*words, "student", "--group", "class=b", "--out", tmp_path / "s").stdout
    )
    assert "2 reports" in followed.cli(*words, "group", "--out", tmp_path / "g").stdout
    assert ">s42<" in (tmp_path / "g" / "b.html").read_text()


def test_withdrawing_a_sitting_takes_the_growth_and_a_rollback_restores_it(board):
    before, cohort = (
        board.sql("from student_growth"),
        ("--exam", "maths", "--sitting", "spring", "--year", 2020),
    )
    assert board.cli("rollback", *cohort, "--withdraw").exit_code == 0
    assert board.sql("from student_growth").is_empty()
    run = board.sql("select run_id from runs where exam = 'maths@spring'").item()
    assert board.cli("rollback", "--to", run).exit_code == 0
    assert board.sql("from student_growth").equals(before)


@pytest.mark.parametrize("is_amended", [True, False])
def test_one_more_script_does_not_show_in_its_class_s_growth(school, followed, board, is_amended):
    query = "select * exclude (growth_id) from group_transitions where group_name = 'b' order by all"
    abilities = query.replace("group_transitions", "ability_growth")
    before, late = board.sql(query), school.autumn[:1].with_columns(term=pl.lit("spring"))
    if is_amended:
        script = school.files("late", late)["files"]
        board.cli("amend", script, "--exam", "maths@spring", "--year", 2020)
        held = board.sql("select run_id from runs where status = 'held'").item()
        board.cli("approve", held, "--by", "Board", "--reason", "Late")
    else:
        board.ingest(**school.files("more", pl.concat([school.whole, late]), ALL), exam="maths@spring")
    assert board.sql("select max(matched) from growth_sittings").item() == 441
    assert before.height == 3
    assert board.sql(query).equals(before)
    assert board.sql(abilities).equals(followed.sql(abilities))
    assert board.sql("select students from ability_growth where grouped_by is null").item() == 441
    assert board.sql(MEANS).equals(followed.sql(MEANS))


def test_many_changed_scripts_give_every_class_new_growth(school, followed, board):
    rows = school.whole.with_columns(pl.when(term="spring").then(1).otherwise(DRIFTED).alias(DRIFTED))
    board.ingest(**school.files("more", rows.head(-60), ALL), exam="maths@spring")
    assert board.sql("select distinct students from group_transitions").item() == 200


def test_the_leavers_mean_score_is_kept_until_enough_of_them_have_changed(school, followed, board):
    board.cli("erase", "--student", "s0", "--exam", "maths", "--yes")
    board.cli("follow", "--exam", "maths", "--name", "other")
    assert board.sql("select leavers from growth_sittings where exam = 'other'").item(0, 0) == 39
    assert board.sql(MEANS).equals(followed.sql(MEANS))
    marks = school.autumn.select(pl.mean_horizontal(paper(3).items)).to_series()
    for returned, leavers in ((6, marks[:40]), (12, marks[1:28])):
        late = school.autumn[40 - returned : 40].with_columns(term=pl.lit("spring"))
        board.ingest(**school.files("more", pl.concat([school.whole, late]), ALL), exam="maths@spring")
        assert board.sql(MEANS)["leavers_score"].item() == pytest.approx(leavers.mean())


def test_erasure_from_an_exam_reaches_its_sittings_and_growth_under_any_name(board):
    released = board.sql("from student_mastery where student_id <> 's41' order by all")
    assert "440 were matched" in " ".join(
        board.cli("follow", "--exam", "maths", "--name", "other").stdout.split()
    )
    assert board.cli("erase", "--student", "s41", "--exam", "maths", "--yes").exit_code == 0
    for view in ("student_growth", "student_ability_growth"):
        left = board.sql(f"select exam, count(distinct student_id) from history.{view} group by 1 order by 1")
        assert left.rows() == [("maths", 439), ("other", 439)]
    assert board.sql("from student_mastery order by all").equals(released)
    assert board.cli("verify").exit_code == 0


def test_other_years_are_followed_only_when_asked_and_claim_nothing_without_anchors(school, board):
    board.cli("follow", "--exam", "maths", "--stop")
    board.ingest(**school.files("next", school.spring, anchors="[]"), exam="physics", year=2021)
    assert board.sql("from growth_fit").is_empty()
    said = board.cli("follow", "--exam", "physics", "--exam", "maths@autumn").stdout
    assert "cannot be measured" in said
    found = board.sql("from attribute_transitions")
    assert found["gain"].null_count() == 3
    assert "--anchors" in found["reason"][0]
    assert board.sql("select count(probability_gained) from student_growth").item() == 0
    assert board.sql("select change, reason from ability_growth").rows() == [(None, found["reason"][0])]

    board.ingest(**school.files("new", school.spring.with_columns(pl.col("student_id") + "t")), exam="art")
    stored = board.warehouse.snapshot()
    assert "--order" in board.cli("follow", "--exam", "maths", "--exam", "art").stderr
    refused = board.cli("follow", "--exam", "maths", "--exam", "art", "--order", "autumn,spring,art")
    assert "No student of maths@autumn 2020, maths@spring 2020 is in art 2020" in refused.stderr
    assert board.warehouse.snapshot() == stored


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda rows: pl.concat([rows, rows.tail(1)]), ALL, "repeat an earlier row's id"),
        (lambda rows: rows, ALL.rpartition("\n")[0], "order of the sittings in term is not known"),
        (lambda rows: rows.with_columns(pl.col("student_id") + pl.col("term")), ALL, "No student of"),
    ],
)
def test_a_faulty_file_of_sittings_publishes_none_of_them(school, new_board, change, settings, message):
    board = new_board()
    with pytest.raises(Refusal, match=message):
        board.ingest(**school.files("faulty", change(school.whole), settings))
    assert not list(board.root.rglob("students*.parquet"))
