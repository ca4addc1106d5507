"""Decisions stand until a person reverses them. test_model.py tries them in every order."""

import json

import pytest

from warehouse.duplicates import DuplicateCohort
from warehouse.errors import Refusal
from warehouse.snapshot import Snapshot


def hold_reason(store, run):
    return store.board.sql(f"select hold_reason from runs where run_id = '{run}'").item()


def test_rollbacks_retrace_every_change_when_a_run_was_current_twice(store):
    for student in "abcb":
        store.add(student)
    for expected in "cba":
        store.board.cli("rollback")
        assert store.students() == [expected]
    assert "no earlier run" in store.board.cli("rollback").stderr


def test_a_withdrawn_year_stays_withdrawn_even_once_its_runs_are_pruned(store):
    store.add("a")
    store.board.cli("rollback", "--withdraw")
    assert "e 2020 was withdrawn by" in hold_reason(store, store.add("a"))
    store.board.cli("prune", "--keep", 0, "--yes")
    again = store.add("a")
    assert "e 2020 was withdrawn by" in hold_reason(store, again)
    assert store.students() == []
    store.publisher.approve(again, "Head", "reinstated")
    assert (store.students(), hold_reason(store, again)) == (["a"], None)


@pytest.mark.parametrize("version", ["0.0.9", "9.0.0"])
def test_files_that_were_rolled_back_stay_so_under_any_version_and_new_files_do_not(store, version):
    store.add("a", version="0.0.9")
    store.add("b", version="0.0.9")
    store.board.cli("rollback")
    assert "was rolled back by" in hold_reason(store, store.add("b", version=version))
    assert store.students() == ["a"]
    store.add("c")
    assert store.students() == ["c"]


def test_a_discarded_run_is_deleted_and_its_files_are_not_published_unasked(store):
    current, held = store.add("a"), store.add("b", hold=True)
    assert "is not held" in store.board.cli("discard", current).stderr
    assert store.board.cli("discard", held[:6], "--by", "Head", "--reason", "wrong file").exit_code == 0
    assert store.students("history") == ["a"]
    assert store.board.sql("select action, actor, reason from events").row(-1) == (
        "discard",
        "Head",
        "wrong file",
    )
    assert "was discarded by Head" in hold_reason(store, store.add("b"))


def test_the_same_file_arriving_as_two_years_at_once_is_published_once(store):
    def publish_the_twin():
        store.while_linking = lambda: None
        store.add("b", year=2022, responses="same")

    store.add("a")
    store.while_linking = publish_the_twin
    with pytest.raises(DuplicateCohort, match="already loaded as e 2022"):
        store.add("b", year=2021, responses="same")
    assert store.board.sql("select year from runs order by 1")["year"].to_list() == [2020, 2022]


def test_an_ingest_that_loses_that_race_is_recorded_as_rejected(published, small_exam, tmp_path, monkeypatch):
    board = published.copy(tmp_path / "copy")
    monkeypatch.setattr("tasks.intake.opening.other_years", lambda *_: [])  # as if 2020 were still running
    with pytest.raises(Refusal, match="already loaded as small 2020"):
        board.ingest(small_exam(), exam="SMALL", year=2021)
    assert board.sql("select exam, status from runs where year = 2021").rows() == [("small", "rejected")]


def test_every_command_takes_an_exam_in_any_case_or_unicode_form(store, tmp_path):
    store.add("a", exam="français")
    store.add("b", "c", exam="français")
    exam = ("--exam", "FRANC\u0327AIS")
    assert len(json.loads(store.board.cli("runs", *exam, "--format", "json").stdout)) == 2
    assert "2 rows" in store.board.cli("export", "students", *exam, "--out", tmp_path / "a.csv").stdout
    assert store.board.cli("erase", "--student", "c", *exam, "--yes").exit_code == 0
    assert store.board.cli("rollback", *exam).exit_code == 0
    assert "Runs deleted: 1" in store.board.cli("prune", "--keep", 0, *exam, "--yes").stdout


def test_two_first_ingests_at_once_cannot_spell_an_exam_two_ways(store):
    store.add("a", exam="reading")
    with pytest.raises(Refusal, match="stored as reading meanwhile"):
        store.add("b", exam="Reading")


def test_two_spellings_from_format_1_stay_apart_but_share_their_erasures(store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Snapshot, "spelling", lambda _, exam: exam)
        store.add("ann", "bo", exam="reading")
        store.add("cy", "bo", exam="Reading")
    assert "Reading and reading" in store.board.cli("rollback", "--withdraw", "--exam", "READING").stderr
    for student in ("ann", "bo"):
        store.board.cli("erase", "--student", student, "--exam", "reading", "--yes")
    store.add("ann", "bo", "di", exam="Reading")
    assert store.students("history") == ["cy", "di"]


def test_a_rollback_does_not_skip_a_run_that_is_gone(store):
    store.add("a")
    middle = store.add("b")
    store.add("c")
    snapshot = store.warehouse.snapshot()
    store.warehouse.save(snapshot.without(snapshot.find(middle)))
    assert f"run {middle} was pruned" in store.board.cli("rollback").stderr
