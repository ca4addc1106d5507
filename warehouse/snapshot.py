"""The one small file that says which runs and products exist, and which of them are current."""

import getpass
import json
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from warehouse.errors import Damage, Refusal
from warehouse.version import FORMAT, VERSION

Status = Literal["published", "held", "rejected"]
Action = Literal["publish", "hold", "reject", "approve", "discard", "rollback", "withdraw", "prune", "erase"]


def now() -> str:
    return datetime.now(UTC).replace(tzinfo=None).isoformat(timespec="milliseconds")


def exam_key(name: str) -> str:
    """Gives a key that is equal for names that differ only in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold()).split())


@dataclass(frozen=True)
class RunEntry:
    exam: str
    year: int
    run_id: str
    status: Status = "published"
    is_current: bool = False
    replaced: str | None = None  # the run whose place it last took
    rejection: str | None = None
    approved_by: str | None = None
    approval_reason: str | None = None
    wording: dict[str, Any] = field(default_factory=dict, hash=False)  # of its reports; it changes no result
    hold_reason: str | None = None  # what kept its last ingest from making it current, other than --hold
    would_undo: str | None = None  # the run whose amended scripts `hold_reason` says that it lacks
    upheld: list[str] = field(default_factory=list, hash=False)  # digests of ids: amended scripts in its file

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
class Followed:
    """One cohort in the sequence through which students are followed under this name."""

    name: str
    exam: str
    year: int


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
    """The record by which an erased student is recognised in later files, without keeping their id."""

    exam: str
    year: int
    digest: str


@dataclass(frozen=True)
class Provenance:
    """What a run was made from. It outlasts the run, so that the decisions about it do."""

    files: dict[str, str]  # checksums by role
    settings: str  # a digest of each, parted by spaces
    parts: list[str]  # what its results have, such as a Q-matrix
    calibration: str  # the run whose fits it has: itself, unless it is an amendment
    standard: str | None  # the calibration of this warehouse that it is linked to


@dataclass(frozen=True)
class Snapshot:
    runs: list[RunEntry] = field(default_factory=list)  # oldest first
    products: list[ProductEntry] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    erasures: list[Erasure] = field(default_factory=list)
    followed: list[Followed] = field(default_factory=list)
    provenance: dict[str, Provenance] = field(default_factory=dict)  # by run id

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.of(read_versioned(path))

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            [RunEntry(**entry) for entry in stored["runs"]],
            [ProductEntry(**entry) for entry in stored["products"]],
            [Event(**entry) for entry in stored["events"]],
            [Erasure(**entry) for entry in stored["erasures"]],
            [Followed(**entry) for entry in stored["followed"]],
            {run_id: Provenance(**entry) for run_id, entry in stored["provenance"].items()},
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
        """Finds the published or held run that has this id, or is the only one whose id starts so."""
        matches = [run for run in self.runs if run_id and run.run_id.startswith(run_id)]
        if len(matches) != 1:
            problem = "Several runs start with" if matches else "There is no run"
            raise Refusal(f"{problem} {run_id!r}. `cogpath runs` lists them.")
        if matches[0].status == "rejected":
            raise Refusal(f"Run {matches[0].run_id} was rejected, so it has no results.")
        return matches[0]

    @cached_property
    def exams(self) -> set[str]:
        """The names in use, also by runs that were pruned. A name that was only ever rejected is free."""
        logged = {event.exam for event in self.events if event.action not in ("reject", "prune", "erase")}
        logged |= {each.name for each in self.followed}
        return logged | {run.exam for run in self.runs if run.status != "rejected"}

    def spelling(self, exam: str) -> str:
        """Spells the exam's name as it is stored. Format 1 could hold two spellings, each its own exam."""
        alike = [] if exam in self.exams else sorted(e for e in self.exams if exam_key(e) == exam_key(exam))
        if len(alike) > 1:
            raise Refusal(f"This warehouse has the exams {' and '.join(alike)}. Spell one of them exactly.")
        return alike[0] if alike else exam

    def runs_of(self, exam: str | None, year: int | None = None) -> list[RunEntry]:
        """Lists the runs of an exam and a year. None matches any."""
        exam = exam and self.spelling(exam)
        return [run for run in self.runs if exam in (None, run.exam) and year in (None, run.year)]

    def released_runs(self, exam: str, year: int) -> list[RunEntry]:
        return [run for run in self.runs_of(exam, year) if run.status == "published"]

    def current_runs(self, exam: str) -> list[RunEntry]:
        return sorted((run for run in self.runs_of(exam) if run.is_current), key=lambda run: run.year)

    def current_run(self, exam: str, year: int) -> RunEntry | None:
        return next((run for run in self.current_runs(exam) if run.year == year), None)

    def require_current(self, exam: str, year: int) -> RunEntry:
        if run := self.current_run(exam, year):
            return run
        raise Refusal(f"{exam} {year} has no current run. `cogpath runs` lists what is stored.")

    def last_event(self, run_id: str) -> Event:
        return next(event for event in reversed(self.events) if event.run_id == run_id)

    def standard_of(self, run_id: str) -> str | None:
        return self.provenance[run_id].standard if run_id in self.provenance else None

    def calibration_of(self, run_id: str) -> str:
        return self.provenance[run_id].calibration if run_id in self.provenance else run_id

    def is_replaced(self, calibration: str) -> bool:
        """Says whether a calibration was made in this warehouse, and no current or held run has its fits."""
        standing = (run.run_id for run in self.runs if run.is_current or run.status == "held")
        is_ours = any(event.run_id == calibration for event in self.events)
        return is_ours and calibration not in map(self.calibration_of, standing)

    def replaced_standard(self, run_id: str) -> int | None:
        """Gives the year whose replaced results this run rests on, directly or through the years between."""
        if (standard := self.standard_of(run_id)) is None:
            return None
        return (
            self.last_event(standard).year if self.is_replaced(standard) else self.replaced_standard(standard)
        )

    def current_product(self, kind: str, exam: str) -> ProductEntry | None:
        current = (each for each in self.products if each.is_current)
        return next((each for each in current if (each.kind, each.exam) == (kind, self.spelling(exam))), None)

    def followed_runs(self, name: str) -> list[RunEntry]:
        """Lists the current runs that are followed under this name, earliest first."""
        runs = (self.current_run(each.exam, each.year) for each in self.followed if each.name == name)
        return [run for run in runs if run]

    def drawing_on(self, exam: str) -> list[str]:
        """Lists the exams whose products may use this one's runs."""
        return sorted({exam, *(each.name for each in self.followed if each.exam == exam)})

    def following(self, name: str, runs: Sequence[RunEntry]) -> Self:
        others = [each for each in self.followed if each.name != name]
        return replace(self, followed=[*others, *(Followed(name, run.exam, run.year) for run in runs)])

    def with_run(self, entry: RunEntry) -> Self:
        """Adds or updates the entry. If it is current, no other run of its cohort stays so."""
        runs = {run.run_id: run for run in self.runs}
        if entry.is_current and (current := self.current_run(entry.exam, entry.year)):
            runs[current.run_id] = replace(current, is_current=False)
        return replace(self, runs=list((runs | {entry.run_id: entry}).values()))

    def promoting(self, run: RunEntry) -> Self:
        current = self.current_run(run.exam, run.year)
        run = replace(run, hold_reason=None, would_undo=None, replaced=current.run_id if current else None)
        return self.with_run(replace(run, status="published", is_current=True))

    def without(self, run: RunEntry) -> Self:
        """Removes the run, and the products that used it."""
        return replace(
            self,
            runs=[each for each in self.runs if each.run_id != run.run_id],
            products=[each for each in self.products if run.run_id not in each.run_ids],
        )

    def with_products(self, exam: str, current: Sequence[ProductEntry]) -> Self:
        """Makes these the exam's only current products."""
        others = [replace(each, is_current=False) if each.exam == exam else each for each in self.products]
        return replace(self, products=list({each.location: each for each in (*others, *current)}.values()))

    def logging(
        self, action: Action, run: RunEntry, actor: str | None = None, reason: str | None = None
    ) -> Self:
        event = Event(run.exam, run.year, run.run_id, action, now(), actor or _account(), reason)
        return replace(self, events=[*self.events, event])


def read_versioned(path: Path) -> dict[str, Any]:
    """Reads a snapshot or a manifest, and refuses one that a newer cogpath wrote."""
    try:
        stored: dict[str, Any] = json.loads(path.read_bytes())
        written_in = int(stored["format"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise Damage(f"{path} is missing or damaged. Restore it from a backup.") from None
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
