import random

from tests.store.killing import trials


def test_a_kill_in_the_midst_of_writing_tears_nothing(tmp_path):
    left = set()
    for trial in trials(tmp_path, ["approve", "prune", "export"]):
        chance = random.Random(0)
        left |= {trial.kill(chance) for _ in range(3)}
    assert left >= {"as it was", "done"}
