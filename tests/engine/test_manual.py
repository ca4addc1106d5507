import json
import re
from pathlib import Path

from cdm_engine import Truth

MANUAL = (Path(__file__).parents[2] / "docs" / "engine.md").read_text()


def block(language):
    return "".join(re.findall(f"```{language}\n(.*?)```", MANUAL, re.DOTALL))


def test_example_runs():
    names = {}
    exec(block("python"), names)
    assert names["fit"].converged
    assert names["students"].mastery.shape == (3000, 7)


def test_truth_file_example_is_read():
    assert Truth.from_dict(json.loads(block("json"))).success.tolist() == [[0.2, 0.2, 0.9]]
