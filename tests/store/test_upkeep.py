import pytest

from warehouse import schema
from warehouse.manifests import Manifest
from warehouse.upkeep import damage


def test_verify_names_each_missing_changed_and_foreign_file(store):
    folders = [store.warehouse.root / "runs" / store.add(student) for student in "abc"]
    assert store.board.cli("verify").exit_code == 0
    (folders[0] / "students.parquet").unlink()
    (folders[1] / "students.parquet").write_bytes((folders[2] / "students.parquet").read_bytes())
    (folders[2] / "students.extra.parquet").touch()
    result = store.board.cli("verify")
    assert result.exit_code == 1
    assert f"{folders[0]}/students.parquet is missing" in result.stderr
    assert f"{folders[1]}/students.parquet has changed" in result.stderr
    assert f"{folders[2]}/students.extra.parquet is not in the manifest" in result.stderr


def test_prune_keeps_current_and_held_runs_and_the_one_a_rollback_needs(store):
    store.add("other", year=2021)
    for student in "abcad":  # a was current more recently than b and c
        store.add(student)
    store.add("held", hold=True)
    assert store.board.cli("prune", "--yes").exit_code == 0
    assert store.students("history") == ["a", "d", "held", "other"]
    assert len(list(store.warehouse.root.glob("runs/*"))) == 4
    assert len(list(store.warehouse.root.glob("comparisons/*"))) == 2
    store.board.cli("rollback", "--year", 2020)
    assert store.students() == ["a", "other"]
    assert "no earlier run" in store.board.cli("rollback", "--year", 2020).stderr


@pytest.mark.parametrize("command", [("prune", "--keep", 0), ("erase", "--student", "a")])
def test_nothing_is_destroyed_without_a_yes(store, command):
    store.add("a")
    store.add("b")
    before = store.files()
    assert store.board.cli(*command).exit_code == 1
    assert store.files() == before


def test_ids_are_stored_only_where_an_erasure_looks():
    with_ids = [table for table in schema.tables() if "student_id" in (each.name for each in table.columns)]
    assert {(table.scope, table.kept_when_rejected) for table in with_ids} == {
        ("run", False),
        ("growth", False),
    }


def test_an_erasure_reaches_every_version_report_and_leftover(store):
    old = store.add("ann-001", "bo")
    store.add("ann-001", "cy")
    store.add("ann-001", "di", hold=True)
    (store.warehouse.reports(old) / "school.html").write_text("<td>ann-001</td>")
    for leftover in ("runs/" + "0" * 16, "drafts/" + "0" * 32):  # of killed ingests
        (store.warehouse.root / leftover).mkdir()
        (store.warehouse.root / leftover / "students.csv").write_text("ann-001")
    assert store.erase("ann-001", "--reason", "request 17").exit_code == 0
    assert store.files_naming("ann-001") == []
    assert store.students("history") == ["bo", "cy", "di"]
    assert store.board.sql("from events where action = 'erase'")["reason"].to_list() == ["request 17"] * 3
    assert damage(store.warehouse) == []


def test_an_erasure_survives_a_rollback_and_a_new_file_that_lists_the_student(store):
    store.add("ann-001", "bo")
    store.add("ann-001", "cy")
    store.erase("ann-001")
    store.board.cli("rollback")
    assert store.students() == ["bo"]
    store.add("ann-001", "di")
    assert store.students() == ["di"]
    assert damage(store.warehouse) == []


def test_an_erasure_can_spare_another_student_with_the_same_id(store):
    store.add("7", "a")
    store.add("7", "b", year=2021)
    store.erase("7", "--year", 2020)
    assert store.board.sql("select year from students where student_id = '7'").item() == 2021


def test_an_id_that_matches_nobody_is_refused(store):
    store.add("007")
    assert "No stored run holds that student" in store.erase("7").stderr


@pytest.mark.parametrize("fatal_write", [1, 2, 3, 4])
def test_an_interrupted_erasure_damages_nothing_and_a_repeat_finishes_it(store, monkeypatch, fatal_write):
    store.add("ann-001", "bo")
    store.add("ann-001", "cy")
    write, writes = Manifest.write, []

    def interrupted(*arguments):
        writes.append(arguments)
        if len(writes) == fatal_write:
            raise KeyboardInterrupt
        write(*arguments)

    monkeypatch.setattr(Manifest, "write", interrupted)
    assert store.erase("ann-001").exit_code == 1
    assert damage(store.warehouse) == []
    assert ("An erasure is unfinished" in store.board.cli("verify").stderr) == (fatal_write < 4)
    assert store.erase("ann-001").exit_code == 0
    assert store.students("history") == ["bo", "cy"]
