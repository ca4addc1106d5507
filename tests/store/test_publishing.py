import errno
import subprocess
import sys

import pytest

from warehouse.errors import Refusal
from warehouse.store import Warehouse


def test_publishing_the_current_run_again_changes_no_file(store):
    store.add("a")
    before = store.files()
    store.add("a")
    assert store.files() == before


def test_a_correction_replaces_the_run_and_history_keeps_both(store):
    store.add("a")
    store.add("b")
    assert store.students() == ["b"]
    assert store.students("history") == ["a", "b"]
    assert store.board.sql("from runs")["is_current"].to_list() == [False, True]


def test_repeating_an_older_run_makes_it_current_again(store):
    store.add("a")
    store.add("b")
    store.add("a")
    assert store.students() == ["a"]
    assert store.board.sql("from runs").height == 2


def test_rollbacks_walk_back_one_version_at_a_time_and_stop_at_the_first(store):
    for student in "abc":
        store.add(student)
    for expected in "ba":
        assert store.board.cli("rollback").exit_code == 0
        assert store.students() == [expected]
    assert "no earlier run" in store.board.cli("rollback").stderr
    assert store.students() == ["a"]


def test_a_rollback_never_guesses_the_cohort(store):
    first = store.add("a")
    store.add("b")
    store.add("x", exam="other")
    assert "--exam and --year" in store.board.cli("rollback").stderr
    assert store.board.cli("rollback", "--exam", "other", "--to", first).exit_code == 1
    assert store.board.cli("rollback", "--to", first[:8], "--reason", "wrong key").exit_code == 0
    assert store.students() == ["a", "x"]
    assert store.board.sql("select action, reason from events").row(-1) == ("rollback", "wrong key")


def test_a_withdrawn_year_leaves_the_views_and_can_be_restored(store):
    run = store.add("a")
    store.board.cli("rollback", "--withdraw")
    assert (store.students(), store.students("history")) == ([], ["a"])
    store.board.cli("rollback", "--to", run)
    assert store.students() == ["a"]


def test_only_an_approval_publishes_a_held_run(store):
    store.add("a")
    held = store.add("b", hold=True)
    store.add("b")
    assert "held" in store.board.cli("rollback", "--to", held).stderr
    assert store.students() == ["a"]
    store.board.cli("approve", held, "--by", "O'Neil", "--reason", "re-marked")
    assert store.students() == ["b"]
    current = store.board.sql("select status, approved_by, approval_reason from runs where is_current")
    assert current.rows() == [("published", "O'Neil", "re-marked")]


def test_an_amendment_of_a_run_that_has_been_replaced_cannot_be_approved(store):
    first = store.add("a")
    stale, fresh = (store.add("a", late, hold=True, amends=first) for late in "bc")
    store.publisher.approve(fresh, "someone", "a late script")
    with pytest.raises(Refusal, match="no longer current"):
        store.publisher.approve(stale, "someone", "another")
    assert store.students() == ["a", "c"]


def test_the_comparison_follows_corrections_approvals_and_rollbacks(store):
    later = store.add("b", year=2021)
    assert store.compared() is None
    first = store.add("a")
    assert store.compared() == [first, later]
    corrected = store.add("c", hold=True)
    assert store.compared() == [first, later]
    store.publisher.approve(corrected, "someone", "checked")
    assert store.compared() == [corrected, later]
    store.publisher.roll_back("e", 2020)
    assert store.compared() == [first, later]
    assert len(store.links) == 2  # the rollback found its comparison stored


def test_a_year_published_during_linking_is_linked_too(store):
    first = store.add("a")
    meanwhile = []

    def publish_another():
        store.while_linking = lambda: None
        assert not store.warehouse.lock().is_locked
        meanwhile.append(store.add("c", year=2022))

    store.while_linking = publish_another
    second = store.add("b", year=2021)
    assert store.compared() == [first, second, *meanwhile]
    comparison = store.warehouse.snapshot().current_product("comparison", "e")
    assert store.warehouse.folder(comparison).attachment("students") == b"[1, 1, 1]"


def test_a_failed_link_publishes_nothing(store):
    store.add("a")
    before = store.files()
    store.while_linking = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        store.add("b", year=2021)
    assert store.files() == before


def test_a_failed_snapshot_leaves_no_trace_of_the_run(store, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    store.add("a")
    before = store.files()
    monkeypatch.setattr(Warehouse, "save", fail)
    with pytest.raises(OSError, match="No space"):
        store.add("b")
    assert store.files() == before


@pytest.mark.parametrize("read_only", [True, False])
def test_an_open_connection_neither_blocks_a_publish_nor_breaks(store, read_only):
    analyst = f"""if True:
        import duckdb, sys
        connection = duckdb.connect(sys.argv[1], read_only={read_only})
        for _ in sys.stdin:
            print(connection.sql("select student_id from students").fetchall()[0][0], flush=True)
    """
    store.add("a")
    store.warehouse.catalog_file.chmod(0o644)
    command = [sys.executable, "-c", analyst, store.warehouse.catalog_file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "a\n"
        store.add("b")
        assert process.communicate("\n")[0] == "a\n"
    assert subprocess.run(command, input="\n", capture_output=True, text=True).stdout == "b\n"


def test_a_live_draft_survives_the_sweep_and_a_dead_one_does_not(store):
    dead = store.warehouse.root / "drafts" / ("0" * 32)
    dead.mkdir()
    with store.warehouse.draft() as live, store.warehouse.draft():
        assert live.exists()
        assert not dead.exists()
    assert not any(dead.parent.iterdir())


def test_a_lost_snapshot_is_not_replaced_by_an_empty_one(store):
    store.add("a")
    store.warehouse.snapshot_file.unlink()
    with pytest.raises(Refusal, match="Restore that file"):
        Warehouse.create(store.warehouse.root)
