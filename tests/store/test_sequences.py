from tests.store.sequences import run_sequences


def test_real_ingests_agree_and_decisions_stand_after_any_sequence_of_commands():
    """`python -m benchmarks sequences` tries 300."""
    seen = run_sequences([0, 7])
    assert all(seen[command, "done"] for command in ("approve", "amend", "rollback"))
    assert seen["ingest", "held"]
