"""What people have decided about one cohort, replayed from its events, which outlive its runs."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

from warehouse.provenance import brings_back
from warehouse.snapshot import Event, Snapshot


class Decision(NamedTuple):
    """A person's decision that keeps a run from being current."""

    event: Event
    run_id: str
    standing: str | None  # the run that was current in its place


@dataclass
class History:
    """The state of one cohort after all its events."""

    snapshot: Snapshot
    line: list[str | None] = field(default_factory=list)  # current in turn, and not undone; None: withdrawn
    released: set[str] = field(default_factory=set)  # ever current
    decisions: list[Decision] = field(default_factory=list)  # those in force
    choice: Event | None = None  # by which a person made the year what it is, unless an ingest did

    @classmethod
    def of(cls, snapshot: Snapshot, exam: str, year: int) -> Self:
        history = cls(snapshot)
        for event in snapshot.events:
            if (event.exam, event.year) == (exam, year):
                history._replay(event)
        return history

    @property
    def current(self) -> str | None:
        return self.line[-1] if self.line else None

    @property
    def latest(self) -> str | None:
        """The current run, or the one that was withdrawn."""
        return next(filter(None, reversed(self.line)), None)

    @property
    def previous(self) -> str | None:
        """The run that a rollback would restore."""
        return self.line[-2] if len(self.line) > 1 else None

    def against(self, run_id: str) -> list[Event]:
        """Lists the decisions that publishing this run would undo, latest first."""
        return [each.event for each in reversed(self.decisions) if self.concerns(each, run_id)]

    def was_passed_over(self, run_id: str) -> bool:
        """Says whether the run's files were published before, and a person has since chosen another run."""
        if not self.choice:
            return False
        earlier = (Decision(self.choice, each, self.current) for each in self.released)
        return any(self.concerns(each, run_id) for each in earlier)

    def concerns(self, decision: Decision, run_id: str | None) -> bool:
        """Says whether a decision applies to the run. One deleted before format 3 is known by id alone."""
        new, old, standing = (
            self.snapshot.provenance.get(each or "") for each in (run_id, decision.run_id, decision.standing)
        )
        return run_id == decision.run_id or bool(new and old and brings_back(new, old, standing))

    def _replay(self, event: Event) -> None:
        """Applies one event. A hold with a reason was automatic, so it is not recorded as a decision."""
        if event.action == "withdraw":
            self.line.append(None)
            self.choice = event
        if event.action in ("withdraw", "discard") or (event.action == "hold" and not event.reason):
            self.decisions.append(Decision(event, event.run_id, self.current))
        if event.action in ("publish", "approve", "rollback"):
            self._make_current(event)

    def _make_current(self, event: Event) -> None:
        undone: list[str | None] = []
        if event.action == "rollback" and event.run_id in self.line:
            while (last := self.line.pop()) != event.run_id:
                undone.append(last)
        elif event.action == "rollback":
            undone.append(self.latest)
        self.decisions = [each for each in self.decisions if not self.concerns(each, event.run_id)]
        self.decisions += [Decision(event, each, event.run_id) for each in undone if each]
        self.line.append(event.run_id)
        self.released.add(event.run_id)
        self.choice = None if event.action == "publish" else event
