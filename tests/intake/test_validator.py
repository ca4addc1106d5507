"""Great Expectations in a second process."""

import os
import subprocess
import sys

import polars as pl
import psutil
import pytest

from expectations import validator
from expectations.rules import Expectation, Rule, between
from expectations.runner import Unworkable, validate
from tests.service.processes import wait_for

PROFILE = pl.DataFrame({"item": ["a", "b", "c"], "facility": [0.5, None, 0.01]})
RULES = [Rule("easy", "No item is too hard.", between("facility", 0.05), lambda rows: ())]


@pytest.fixture(scope="module")
def second():
    with pytest.MonkeyPatch.context() as patch:
        patch.delitem(sys.modules, "great_expectations", raising=False)
        patch.delenv("COGPATH_THREADS", raising=False)
        validator.start()
    with validator._idle.pop() as process:
        yield process


def test_it_gives_what_this_process_would(second, monkeypatch):
    here = validate("items", PROFILE, RULES)
    monkeypatch.setattr(validator, "_idle", [second])
    monkeypatch.setattr(validator, "_validate", None)
    assert validate("items", PROFILE, RULES) == here
    assert [row["item"] for row in here.outcomes[0].failed] == ["c"]


def test_what_fails_there_is_explained_here_and_validation_goes_on(second, monkeypatch):
    monkeypatch.setattr(validator, "_idle", [second])
    with pytest.raises(Unworkable, match="has no type expect_luck"):
        validate("items", PROFILE, [Rule("odd", "", Expectation("expect_luck", {}), lambda rows: ())])
    assert not validate("items", PROFILE, RULES).outcomes[0].success


def test_it_ends_when_the_command_is_killed():
    killed = (
        "import os; from expectations import validator; validator.start(); "
        "print(validator._idle[0].pid, flush=True); os.kill(os.getpid(), 9)"
    )
    done = subprocess.run(
        [sys.executable, "-c", killed], capture_output=True, env=os.environ | {"COGPATH_THREADS": "2"}
    )
    orphan = psutil.Process(int(done.stdout))
    assert wait_for(lambda: not orphan.is_running() or orphan.status() == psutil.STATUS_ZOMBIE)
