from tests.store.model import run_sequences

COMMANDS = ("ingest", "amend", "approve", "discard", "rollback", "rollback --withdraw", "erase", "prune")


def test_any_sequence_of_commands_leaves_what_the_board_expects():
    seen = run_sequences(25, steps=50)
    assert all(seen[command, "done"] for command in COMMANDS)
    assert seen["ingest", "held for a decision"]
    assert seen["approve", "refused"]
