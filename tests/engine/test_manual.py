"""The reference's examples run as they stand, and the names that it lists exist."""

import json
import re
from importlib import import_module
from operator import attrgetter
from pathlib import Path

from cdm_engine import Truth
from flows.commands.demo import simulate

SECTION = (Path(__file__).parents[2] / "docs/reference.md").read_text("utf-8").partition("\n## Python\n")[2]


def test_the_examples_run():
    names = {}
    exec("".join(re.findall("```python\n(.*?)```", SECTION, re.DOTALL)), names)
    assert names["fit"].converged
    assert names["students"].mastery.shape == (3000, 7)


def test_every_listed_name_is_in_its_module():
    rows = re.findall(r"(?m)^\| `(cdm_engine|\.\w+)` \|.*\| (.*) \|$", SECTION)
    assert len(rows) > 10
    for module, names in rows:
        attrgetter(*re.findall("`(.*?)`", names))(import_module(module, "cdm_engine"))


def test_the_truth_file_in_the_help_is_read():
    example = re.search(r"\{.*\}", simulate.help, re.DOTALL)[0]
    assert Truth.from_dict(json.loads(example)).success.tolist() == [[0.2, 0.2, 0.9]]
