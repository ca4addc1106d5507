from tests.store.model import run_sequences

COMMANDS = ("ingest", "amend", "approve", "discard", "rollback", "rollback --withdraw", "erase", "prune")


def test_any_sequence_of_commands_leaves_what_the_board_expects():
    """`python -m benchmarks decisions` tries 2,000."""
    seen = run_sequences(8, steps=50)
    assert all(seen[command, "done"] for command in COMMANDS)
    assert seen["ingest", "held for a decision"]
    assert seen["approve", "refused"]
