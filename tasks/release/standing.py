"""How a stored run stands now, as a line of a flow run's message and as the name of its state."""

import re
import shlex
from typing import NamedTuple

from warehouse.decisions import described
from warehouse.snapshot import Snapshot
from warehouse.store import Warehouse

HELD = "Held"
PARTLY_STORED = "PartlyStored"  # the name of a failed, cancelled or crashed state, if a run was stored
LINE = re.compile(r"^(?P<subject>.+ \d+: run (?P<run>[0-9a-f]{16})) (?:is|was) .*$", re.MULTILINE)


class Standing(NamedTuple):
    name: str  # of a completed state
    predicate: str  # of a sentence whose subject is the run


def standing_of(snapshot: Snapshot, run_id: str) -> Standing:
    events = {each.action: each for each in snapshot.events if each.run_id == run_id}
    if not (run := snapshot.accepted_run(run_id)):
        if "discard" in events:
            return Standing("Discarded", f"was {described(events['discard'])}.")
        return Standing("Replaced", "is no longer stored.")
    if run.is_current:
        published = f"is published, in place of {run.replaced}." if run.replaced else "is published."
        if "approve" in events:
            return Standing("Approved", f"{published} It was {described(events['approve'])}.")
        return Standing("Completed", published)
    if run.status == "held" or run.hold_reason:
        how = "held for approval" if run.status == "held" else "stored"
        return Standing(HELD, f"is {how}, and NOT published. {run.hold_reason or ''}".strip())
    return Standing("Replaced", "was published, and is no longer current.")


def sentence_on(snapshot: Snapshot, run_id: str) -> str:
    run = snapshot.find(run_id)
    return f"{run.exam} {run.year}: run {run_id} {standing_of(snapshot, run_id).predicate}"


def line_on(store: Warehouse, run_id: str) -> str:
    """Gives the run's line of a flow run's message, which `LINE` finds again."""
    snapshot = store.snapshot()
    return restated(sentence_on(snapshot, run_id), store, snapshot)


def restated(message: str, store: Warehouse, snapshot: Snapshot) -> str:
    """Brings each run's line of the message up to date. That of a held run says how to approve it."""

    def line(found: re.Match[str]) -> str:
        name, predicate = standing_of(snapshot, found["run"])
        how = f" Decide under Artifacts > report, or publish it with `{approval(store, found['run'])}`."
        return f"{found['subject']} {predicate}{how if name == HELD else ''}"

    return LINE.sub(line, message)


def completed_name(message: str, snapshot: Snapshot) -> str:
    """Names the state of a flow run that has completed with this message."""
    names = {standing_of(snapshot, found["run"]).name for found in LINE.finditer(message)}
    return HELD if HELD in names else names.pop() if len(names) == 1 else "Completed"


def approval(store: Warehouse, run_id: str) -> str:
    """Gives the command that approves the run, from any folder."""
    return f"cogpath approve {run_id} --by NAME --reason TEXT --warehouse {shlex.quote(str(store.root))}"
