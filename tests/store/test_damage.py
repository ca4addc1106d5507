import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from tasks.runtime.prefect_tasks import is_transient
from warehouse import catalog
from warehouse.destinations import writing

SPOILS = [Path.unlink, lambda file: file.write_bytes(b"half a copy")]


def query(store, text):
    return store.board.cli("sql", text, "--format", "csv")


@pytest.mark.parametrize("spoil", SPOILS)
@pytest.mark.parametrize("name", ["students.parquet", "manifest.json"])
def test_a_damaged_replaced_run_fails_only_the_queries_that_need_it(store, spoil, name):
    file = store.warehouse.root / "runs" / store.add("a") / name
    store.add("b")
    whole = file.read_bytes()
    spoil(file)
    current = store.add("c")
    assert query(store, "select student_id from students").stdout == "student_id\nc\n"
    assert query(store, f"select student_id from history.students where run_id = '{current}'").exit_code == 0
    assert f"{file} is missing or damaged" in query(store, "select count(*) from history.students").stderr
    file.write_bytes(whole)
    assert store.students("history") == ["a", "b", "c"]


def test_a_damaged_run_can_be_rolled_back_from_but_not_to(store):
    store.add("a")
    (store.warehouse.root / "runs" / (damaged := store.add("b")) / "students.parquet").write_bytes(b"torn")
    assert "`cogpath verify`" in query(store, "from students").stderr
    assert store.board.cli("rollback").exit_code == 0
    assert "students.parquet has changed" in store.board.cli("rollback", "--to", damaged).stderr
    assert store.students() == ["a"]


@pytest.mark.parametrize("name", ["students.parquet", "manifest.json"])
def test_an_erasure_does_all_it_can_and_says_what_it_could_not(store, name):
    file = store.warehouse.root / "runs" / store.add("ann-001", "bo") / name
    store.add("ann-001", "cy")
    file.write_bytes(file.read_bytes()[:-9])
    result = store.erase("ann-001")
    assert result.exit_code == 1
    assert f"{file} is damaged, and may still hold the student" in result.stderr
    assert store.students() == ["cy"]
    store.board.cli("prune", "--keep", 0, "--yes")
    assert store.erase("ann-001").exit_code == 0
    assert store.files_naming("ann-001") == []


@pytest.mark.parametrize(
    ("text", "passes"), [(os.strerror(errno.ESTALE), True), (os.strerror(errno.ENOSPC), False)]
)
def test_a_fault_of_the_storage_is_not_called_damage(store, monkeypatch, text, passes):
    def fail(*_):
        raise duckdb.IOException(f"IO Error: Could not read from file: {text}")

    store.add("a")
    monkeypatch.setattr(catalog, "in_memory", fail)
    with pytest.raises(OSError, match=text) as fault:
        catalog.connect(store.warehouse)
    assert is_transient(fault.value) == passes


def test_a_run_newer_than_a_restored_snapshot_is_reported_kept_and_erased_from(store):
    store.add("a")
    older = store.warehouse.snapshot_file.read_bytes()
    newer = store.add("ann-001", "bo")
    store.warehouse.snapshot_file.write_bytes(older)
    assert f"{newer} (e 2020) is not in the snapshot" in store.board.cli("verify").stderr
    assert "They are kept" in store.board.cli("prune", "--yes").stdout
    assert store.erase("ann-001").exit_code == 0
    assert (store.files_naming("ann-001"), len(store.files_naming(",bo,"))) == ([], 1)
    assert "Runs deleted: 1" in store.board.cli("prune", "--unlisted", "--yes").stdout
    assert store.board.cli("verify").exit_code == 0


def test_a_killed_export_leaves_no_hidden_folder(tmp_path):
    export = """if True:
        import os, pathlib, sys
        from warehouse.destinations import writing
        with writing(pathlib.Path(sys.argv[1])) as draft:
            draft.write_text("ann-001")
            os.kill(os.getpid(), 9)
    """
    killed = subprocess.run([sys.executable, "-c", export, tmp_path / "out.csv"], capture_output=True)
    assert (killed.returncode, list(tmp_path.iterdir())) == (-9, [])


def test_an_export_clears_what_a_power_cut_left_but_not_a_live_export(tmp_path):
    with writing(tmp_path / "first.csv") as first:
        first.write_text("1")
        shutil.copytree(first.parent, tmp_path / ".cogpath-dead.partial")
        with writing(tmp_path / "second.csv") as second:
            second.write_text("2")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["first.csv", "second.csv"]
