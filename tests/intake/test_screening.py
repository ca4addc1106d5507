"""A part of the cohort that was misread stops the load. A weak school or a hard item does not."""

import re

import numpy as np
import polars as pl
import pytest

from benchmarks import screening
from tests.intake.ordinary import outcome
from tests.intake.papers import ITEMS, KEY, REQUIRED, answers, key_rows, letters, rows, scores, with_column
from tests.plain_passes import plain_passes
from warehouse.schema.inputs import INTAKE
from warehouse.schema.validations import VALIDATIONS

RIGHT = scores(600)
SCHOOLS = np.repeat([f"S{n}" for n in range(6)], 100)
OTHER_KEY = list("DCBADBCDABCCBADBACDA")


def another_version(students, items=slice(None)):
    """Letters, with those students' options on those items in the order of `OTHER_KEY`."""
    places = np.searchsorted([*"ABCD"], letters(RIGHT))
    steps = np.searchsorted([*"ABCD"], OTHER_KEY) - np.searchsorted([*"ABCD"], KEY)
    places[students, items] += steps[items]
    return np.array([*"ABCD"])[places % 4]


def test_a_version_marked_with_the_wrong_key_is_refused_until_it_has_its_own(refused, passed):
    table = with_column(rows(another_version(slice(0, None, 4))), "version", [*"BAAA"] * 150)
    (told,) = refused(table, key=key_rows()).strip().splitlines()
    assert told.startswith("The 150 students whose version is B score at chance")
    assert "responses.csv: 2, 6, 10," in told
    key = [["booklet", "item", "key"]]
    key += [[name, *each] for name, own in (("A", KEY), ("B", OTHER_KEY)) for each in key_rows(own)[1:]]
    assert passed(table, key=key).answers == answers(RIGHT)


def test_a_file_of_scores_at_chance_is_named_and_can_be_accepted(refused, passed, save):
    table = rows((another_version(slice(500, None)) == KEY).astype(int))
    save("year/a.csv", table[:501])
    folder = save("year/b.csv", [table[0], *table[501:]]).parent
    assert "The 100 students of b.csv score at chance" in refused(folder)
    assert "b.csv: 2–101" in passed(folder, accept=["parts_above_chance"]).said("warning")


@pytest.mark.parametrize("form", ["letters", "marks"])
def test_a_group_at_chance_on_one_item_is_refused(refused, passed, form):
    cells = another_version(SCHOOLS == "S2", 18)
    table = with_column(rows(cells if form == "letters" else 2.5 * (cells == KEY)), "school", SCHOOLS)
    files = {"key": key_rows() if form == "letters" else None, "groups": ["school"]}
    assert "whose school is S2 score at chance on item19:" in refused(table, **files)
    passed(table, **files, annulled=["item19"])


def test_a_very_weak_school_passes_and_so_does_one_that_lacks_a_skill(passed):
    rng, cells = np.random.default_rng(1), RIGHT.copy()
    logits = 1.3 * rng.normal(-1.8, 1, (100, 1)) + np.linspace(-0.7, 1.2, 20)
    cells[:100] = rng.random((100, 20)) < 0.15 + 0.85 / (1 + np.exp(-logits))
    cells[100:200, REQUIRED[:, 2] == 1] = rng.random((100, 8)) < 0.2
    assert cells[:100].mean() < 0.33
    (warning,) = (
        passed(with_column(rows(cells), "school", SCHOOLS), groups=["school"]).said("warning").splitlines()
    )
    assert re.match(
        r"These parts of the cohort score at chance: school S0 \(100 students, \d+%\)\. ", warning
    )


@pytest.mark.parametrize("points", [np.ones(20), np.arange(20) % 3 + 1, np.arange(20) < 10])
def test_a_column_of_pass_and_fail_or_of_grades_is_not_screened(points):
    cohort = screening.simulate(np.random.default_rng(4), 1_000, 20, "written")
    totals = cohort.cells.clip(0) @ points
    for cuts in ([0.5], [0.2, 0.4, 0.6, 0.8]):
        cohort.school = np.searchsorted(np.quantile(totals, cuts), totals)
        assert not screening.profiled(cohort)["parts"]


def test_a_misread_group_is_found_even_if_it_lies_below_every_other_student():
    rng = np.random.default_rng(0)
    cohort = screening.simulate(rng, 400, 20, "scores")
    cohort.school = np.arange(400) % 2
    cohort.cells = (rng.random((400, 20)) < np.where(np.outer(cohort.school, range(20)) > 4, 0.05, 0.9)) * 1
    assert [row["at_chance_on"] for row in screening.profiled(cohort)["parts"]] == ["items"]


def test_the_weakest_students_of_a_file_that_is_sorted_by_total_have_not_lost_a_page():
    with plain_passes():
        assert [outcome(seed) for seed in (20072, 20657, 20855)] == ["read"] * 3


@pytest.mark.parametrize(("scripts", "told"), [(slice(200, 230), "202–231"), (slice(0, None, 20), "2, 22,")])
def test_a_lost_page_is_refused_until_it_is_declared(refused, passed, scripts, told):
    cells, kept = RIGHT.astype(str), RIGHT.astype(str)
    cells[scripts, 8:13], kept[scripts, 8:13] = "", "."
    cells[301, 2], kept[301, 2] = "", "0"
    (line,) = refused(rows(cells)).strip().splitlines()
    assert line.startswith("30 scripts seem to have lost a page: they have only blanks from item09 to item13")
    assert f"responses.csv: {told}" in line
    assert 'lost_pages = [["item09", "item10", "item11", "item12", "item13"]]' in line
    assert passed(rows(cells), lost_pages=[ITEMS[8:13]]).answers == answers(kept)


def test_a_page_of_zeros_is_refused_and_rows_in_order_are_not(refused, passed):
    cells = 2 * RIGHT
    cells[200:240, 8:13] = 0
    assert "only zeros from item09 to item13" in refused(rows(cells))
    passed(rows(RIGHT[np.lexsort(RIGHT.T)]))
    passed(rows(RIGHT[RIGHT.sum(axis=1).argsort()]))


def test_a_section_that_weak_students_skip_is_no_lost_page(passed):
    cells = RIGHT.astype(str)
    cells[RIGHT.sum(axis=1) < 6, 8:13] = ""
    passed(rows(cells))


def test_40_absentees_as_zeros_in_1040_are_refused_until_they_are_left_out(refused, passed):
    cells = np.random.default_rng(0).permutation(np.vstack([scores(1000), np.zeros((40, 20), int)]))
    assert "40 students have every answer wrong" in refused(rows(cells))
    load = passed(rows(cells), zero_scores="absent")
    assert load.run.folder.read(INTAKE).select("absentees", "students").row(0) == (40, 1000)


def test_a_key_beaten_beyond_doubt_is_refused_with_nothing_that_follows_from_it(refused, passed):
    files = {"responses": rows(letters(RIGHT)), "key": key_rows([*KEY[:6], "A", *KEY[7:]])}
    assert f"the likely key is {KEY[6]}" in refused(**files)
    load = passed(**files, accept=["keys_unbeaten"])
    assert [line.split(":")[0] for line in load.said("warning").splitlines()] == ["item07 is miskeyed"]
    failed = load.run.folder.read(VALIDATIONS).filter(~pl.col("success"))
    assert dict(failed.select("rule", "severity").rows()) == {
        "keys_unbeaten": "warning",
        "key_agrees": "info",
    }


def test_a_dead_item_is_a_warning(passed):
    cells = RIGHT.copy()
    cells[:, 4] = np.random.default_rng(3).random(600) < 0.3
    (warning,) = passed(rows(letters(cells)), key=key_rows()).said("warning").splitlines()
    assert warning.startswith("item05 hardly tells stronger students from weaker ones")


def test_a_refusal_gives_every_cause_first_and_none_of_their_effects(new_board, save, tmp_path):
    table = rows(letters(RIGHT))
    table[5][0] = table[4][0]
    key = save("key.csv", key_rows([*KEY[:2], "B", *KEY[3:12], *KEY[13:], "A"]))
    told = new_board(tmp_path / "w").cli("validate", save("r.csv", table), "--key", key)
    lines = [line for line in told.stderr.splitlines()[1:] if not line.startswith(("Note", "Read"))]
    assert [line[:21] for line in lines] == [
        "Rows that repeat an e",
        "The key seems shifted",
        "item03 is miskeyed: s",
    ]
    assert told.stdout == ""


def test_hardly_any_clean_cohort_is_stopped():
    assert sum(map(bool, screening.failures(screening.clean, 40, seed=2))) <= 1


@pytest.mark.parametrize(
    ("name", "groups"),
    [
        ("czmatura", ["school_type", "first_attempt"]),
        ("timss2011-booklets", ["school"]),
        ("medical-letters", []),
    ],
)
def test_real_exams_pass_in_all_their_parts(passed, shared_data, name, groups):
    folder = shared_data / name
    key = folder / "key.csv" if name.endswith("letters") else None
    passed(folder / "responses.csv", False, key, groups=groups, weight="weight" if "timss" in name else None)
