"""The one small file that says which runs and products exist, and which of them are current."""

import getpass
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

from warehouse.errors import Refusal
from warehouse.version import FORMAT, VERSION

Status = Literal["published", "held", "rejected"]
Action = Literal["publish", "hold", "reject", "approve", "rollback", "withdraw", "prune", "erase"]


def now() -> str:
    return datetime.now(UTC).replace(tzinfo=None).isoformat(timespec="milliseconds")


@dataclass(frozen=True)
class RunEntry:
    exam: str
    year: int
    run_id: str
    status: Status = "published"
    is_current: bool = False
    replaced: str | None = None  # the run that was current before this one: where a rollback goes
    rejection: str | None = None
    approved_by: str | None = None
    approval_reason: str | None = None
    wording: dict[str, Any] = field(default_factory=dict, hash=False)  # of its reports; it changes no result

    @property
    def location(self) -> str:
        return f"runs/{self.run_id}" + ("-rejected" if self.status == "rejected" else "")

    @property
    def labels(self) -> dict[str, str | int]:
        return {"exam": self.exam, "year": self.year, "run_id": self.run_id}


@dataclass(frozen=True)
class ProductEntry:
    """Tables derived from several runs, such as the comparison of an exam's years."""

    kind: str
    exam: str
    product_id: str
    run_ids: list[str]  # in order of year
    is_current: bool = False

    @property
    def location(self) -> str:
        return f"{self.kind}s/{self.product_id}"

    @property
    def labels(self) -> dict[str, str | int]:
        return {"exam": self.exam, f"{self.kind}_id": self.product_id}


@dataclass(frozen=True)
class Event:
    exam: str
    year: int
    run_id: str
    action: Action
    happened_at: str
    actor: str
    reason: str | None


@dataclass(frozen=True)
class Erasure:
    """Recognises an erased student in later files without keeping their id."""

    exam: str
    year: int
    digest: str


@dataclass(frozen=True)
class Snapshot:
    runs: list[RunEntry] = field(default_factory=list)  # oldest first
    products: list[ProductEntry] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    erasures: list[Erasure] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> Self:
        stored = read_versioned(path)
        return cls(
            [RunEntry(**entry) for entry in stored["runs"]],
            [ProductEntry(**entry) for entry in stored["products"]],
            [Event(**entry) for entry in stored["events"]],
            [Erasure(**entry) for entry in stored["erasures"]],
        )

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=1)

    @property
    def entries(self) -> list[RunEntry | ProductEntry]:
        return [*self.runs, *self.products]

    def locations(self) -> set[str]:
        return {entry.location for entry in self.entries}

    def accepted_run(self, run_id: str) -> RunEntry | None:
        return next((run for run in self.runs if run.run_id == run_id and run.status != "rejected"), None)

    def find(self, run_id: str) -> RunEntry:
        """The published or held run with this id, or whose id alone starts so."""
        matches = [run for run in self.runs if run_id and run.run_id.startswith(run_id)]
        if len(matches) != 1:
            problem = "Several runs start with" if matches else "There is no run"
            raise Refusal(f"{problem} {run_id!r}. `cogpath runs` lists them.")
        if matches[0].status == "rejected":
            raise Refusal(f"Run {matches[0].run_id} was rejected, so it has no results.")
        return matches[0]

    def current_runs(self, exam: str) -> list[RunEntry]:
        return sorted((run for run in self.runs if run.is_current and run.exam == exam), key=lambda r: r.year)

    def current_run(self, exam: str, year: int) -> RunEntry | None:
        return next((run for run in self.current_runs(exam) if run.year == year), None)

    def require_current(self, exam: str, year: int) -> RunEntry:
        if run := self.current_run(exam, year):
            return run
        raise Refusal(f"{exam} {year} has no current run. `cogpath runs` lists what is stored.")

    def current_product(self, kind: str, exam: str) -> ProductEntry | None:
        current = (each for each in self.products if each.is_current)
        return next((each for each in current if (each.kind, each.exam) == (kind, exam)), None)

    def cohorts_in(self, entry: RunEntry | ProductEntry) -> set[tuple[str, int]]:
        """The exams and years whose students it may hold."""
        runs = [entry] if isinstance(entry, RunEntry) else [r for r in self.runs if r.run_id in entry.run_ids]
        return {(run.exam, run.year) for run in runs}

    def with_run(self, entry: RunEntry) -> Self:
        """With this entry added or updated. If it is current, no other run of its cohort is."""
        runs = {run.run_id: run for run in self.runs}
        if entry.is_current and (current := self.current_run(entry.exam, entry.year)):
            runs[current.run_id] = replace(current, is_current=False)
        return replace(self, runs=list((runs | {entry.run_id: entry}).values()))

    def promoting(self, run: RunEntry) -> Self:
        current = self.current_run(run.exam, run.year)
        replaced = current.run_id if current else run.replaced
        return self.with_run(replace(run, status="published", is_current=True, replaced=replaced))

    def with_products(self, exam: str, current: Sequence[ProductEntry]) -> Self:
        """With these as all of the exam's current products."""
        others = [replace(each, is_current=False) if each.exam == exam else each for each in self.products]
        return replace(self, products=list({each.location: each for each in (*others, *current)}.values()))

    def logging(
        self, action: Action, run: RunEntry, actor: str | None = None, reason: str | None = None
    ) -> Self:
        event = Event(run.exam, run.year, run.run_id, action, now(), actor or _account(), reason)
        return replace(self, events=[*self.events, event])


def read_versioned(path: Path) -> dict[str, Any]:
    """A snapshot or a manifest, with its `format`, unless a newer cogpath wrote it."""
    try:
        stored: dict[str, Any] = json.loads(path.read_bytes())
        written_in = stored["format"]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise Refusal(f"{path} is missing or damaged. Restore it from a backup.") from None
    if written_in > FORMAT:
        raise Refusal(
            f"{path} is in format {written_in}, and cogpath {VERSION} knows formats up to {FORMAT}. "
            "Upgrade cogpath. Nothing was changed."
        )
    return stored


def _account() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
