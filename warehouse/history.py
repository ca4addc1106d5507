"""What people have decided about one cohort, replayed from its events, which outlive its runs."""

from dataclasses import dataclass, field
from typing import Self

from warehouse.snapshot import Event, Snapshot


@dataclass
class History:
    line: list[str | None] = field(default_factory=list)  # current in turn, and not undone; None: withdrawn
    released: set[str] = field(default_factory=set)  # ever current
    turned_down: dict[str, Event] = field(default_factory=dict)  # rolled back, withdrawn or discarded
    decision: Event | None = None  # by which a person made the year what it is, unless an ingest did

    @classmethod
    def of(cls, snapshot: Snapshot, exam: str, year: int) -> Self:
        history = cls()
        for event in snapshot.events:
            if (event.exam, event.year) == (exam, year):
                history._replay(event)
        return history

    @property
    def latest(self) -> str | None:
        """The current run, or the one that was withdrawn."""
        return next(filter(None, reversed(self.line)), None)

    @property
    def previous(self) -> str | None:
        """Where a rollback goes."""
        return self.line[-2] if len(self.line) > 1 else None

    def _replay(self, event: Event) -> None:
        if event.action in ("withdraw", "discard"):
            self.turned_down[event.run_id] = event
        if event.action == "withdraw":
            self.line.append(None)
            self.decision = event
        if event.action in ("publish", "approve", "rollback"):
            self._make_current(event)

    def _make_current(self, event: Event) -> None:
        if event.action == "rollback" and event.run_id in self.line:
            while (undone := self.line.pop()) != event.run_id:
                self.turned_down |= {undone: event} if undone else {}
        elif event.action == "rollback" and self.latest:
            self.turned_down[self.latest] = event
        self.line.append(event.run_id)
        self.released.add(event.run_id)
        self.turned_down.pop(event.run_id, None)
        self.decision = None if event.action == "publish" else event
