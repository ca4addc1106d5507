"""How an ingest, an approval or a rollback changes the snapshot. No ingest undoes what a person decided."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from warehouse.amended import AmendedScripts, amended_scripts
from warehouse.duplicates import refuse_duplicate
from warehouse.errors import Fault, Refusal
from warehouse.folders import Folder
from warehouse.history import History
from warehouse.manifests import AMENDS, Manifest
from warehouse.provenance import ANCHORS, LINK, lacking
from warehouse.sittings import overlap
from warehouse.snapshot import Event, RunEntry, Snapshot, exam_key
from warehouse.store import Warehouse

DONE = {"approve": "approved", "rollback": "rolled back", "withdraw": "withdrawn", "discard": "discarded"}
REVEALS = (
    "Its group figures could be subtracted from those of a run that was released meanwhile, and reveal a "
    "few students. Discard it and ingest its files again, so that the groups keep their released figures."
)


@dataclass(frozen=True)
class Promotion:
    """The proposal to make a run its cohort's current one, and the objections to that."""

    warehouse: Warehouse
    snapshot: Snapshot
    run: RunEntry
    folder: Folder  # its draft, if it is not stored yet

    def ingested(self, hold: bool) -> Snapshot:
        """Gives the snapshot with the run published; or held, if that is asked or there is an objection."""
        run, snapshot = self.run, self.snapshot
        if run.is_current:
            return snapshot.with_run(run)
        if (spelling := snapshot.spelling(run.exam)) != run.exam:
            raise Fault(f"The exam was stored as {spelling} meanwhile. Ingest the file again.")
        why = None if self._amends else " ".join(self._objections()) or None
        if not (why or hold or run.status == "held"):
            return self._promoted(run).logging("publish", run)
        run = replace(run, hold_reason=why, would_undo=self._history.latest if why and self.lost else None)
        if snapshot.accepted_run(run.run_id):
            return snapshot.with_run(run)
        return snapshot.with_run(replace(run, status="held")).logging(
            "hold", run, reason=None if hold else why
        )

    def approved(self, by: str, reason: str) -> Snapshot:
        if problem := self._unapprovable():
            raise Refusal(f"Run {self.run.run_id} {problem}")
        approved = replace(self.run, approved_by=by, approval_reason=reason)
        return self._promoted(approved).logging("approve", self.run, by, reason)

    def restored(self, reason: str | None, by: str | None = None) -> Snapshot:
        if self.run.is_current:
            return self.snapshot
        self._refuse_duplicate()
        return self.snapshot.promoting(self.run).logging("rollback", self.run, by, reason)

    @property
    def lost(self) -> int:
        """The number of the cohort's approved late and re-marked scripts that this would undo."""
        return 0 if self._amends and self._amends == self._history.latest else self._amended.lost

    def _objections(self) -> Iterator[str]:
        if decided := self._decided():
            yield decided
        if parts := self._lacking():
            yield (
                f"It lacks what the current run has: the {', the '.join(parts)}. "
                "Ingest it again with the same files and settings as that one, or approve it as it is."
            )
        if self.lost:
            yield f"It would undo {self._loss}. Put them in its file, or approve it without them."
        if self._reveals_students():
            yield REVEALS
        if problem := self._standard_problem():
            yield f"It {problem}"

    def _decided(self) -> str | None:
        """Describes any decision of a person's that stands against the run's year or its files."""
        run, choice = self.run, self._history.choice
        against = self._history.against(run.run_id)
        refusals = [each for each in against if each.action != "hold"] or self._refusals_in_sittings()
        if choice and choice.action == "withdraw":
            return f"{run.exam} {run.year} was {described(choice)}."
        if refusals:
            return f"A run of these files was {described(refusals[0])}."
        if choice and self._history.was_passed_over(run.run_id):
            return f"These files were published before, but run {choice.run_id} was {_chosen(choice)}."
        held = [each.run_id for each in against if each.run_id != run.run_id]
        return f"These files await approval as run {held[0]}." if held else None

    def _refusals_in_sittings(self) -> list[Event]:
        """Finds rollbacks and discards of the same files under the whole exam, or under a sitting of it."""
        run = self.run
        names = (name for name in self.snapshot.exams if exam_key(name) != exam_key(run.exam))
        histories = [History.of(self.snapshot, name, run.year) for name in names if overlap(name, run.exam)]
        refusals = (each for history in histories for each in history.decisions)
        return [
            each.event
            for each in refusals
            if each.event.action in ("rollback", "discard")
            and self._history.concerns(each, run.run_id)
            and not self._history.concerns(each, self._history.current)
        ]

    def _lacking(self) -> list[str]:
        """Lists what the current run has and this one lacks. Anchors count only if a link needs them."""
        run, provenance = self.run, self.snapshot.provenance
        if not (own := provenance.get(run.run_id)):
            return []
        parts = lacking(own, provenance.get(self._history.current or ""))
        are_needed = LINK not in parts + own.parts and any(
            other.year < run.year or ANCHORS not in provenance.get(other.run_id, own).parts
            for other in self.snapshot.current_runs(run.exam)
        )
        return [part for part in parts if part != ANCHORS or are_needed]

    def _unapprovable(self) -> str | None:
        run, current = self.run, self.snapshot.current_run(self.run.exam, self.run.year)
        back = f" `cogpath rollback --to {run.run_id}` goes back to it." * (run.status == "published")
        if run.is_current:
            return "is already current."
        if self._amends and self._amends != (current and current.run_id):
            return (
                f"amends {self._amends}, which is no longer current, so approving it would undo later "
                f"changes. Run `cogpath amend` again.{back}"
            )
        if self.lost and run.would_undo != self._history.latest:
            return (
                f"was stored earlier, and would undo {self._loss}. Ingest a file that has them, or roll "
                f"back the amendment first.{back}"
            )
        if problem := self._standard_problem():
            return problem
        return f"cannot be approved. {REVEALS}" if self._reveals_students() else None

    def _standard_problem(self) -> str | None:
        """A run is first released only on a standard that is current."""
        standard = self.snapshot.standard_of(self.run.run_id)
        if not standard or self._amends or self.run.run_id in self._history.released:
            return None
        latest = self.snapshot.last_event(standard)
        rests = f"is on the standard of {latest.year}, which"
        if (run := self.snapshot.accepted_run(standard)) and run.status == "held":
            advice = "Approve that first, or discard it and ingest this year again."
            return f"{rests} is held as run {standard}. {advice}"
        current = self.snapshot.current_run(latest.exam, latest.year)
        if current and self.snapshot.calibration_of(current.run_id) == standard:
            return None
        fate = described(latest) if latest.action in ("discard", "withdraw") else "replaced meanwhile"
        return f"{rests} was {fate}. Ingest this year again."

    def _promoted(self, run: RunEntry) -> Snapshot:
        self._refuse_duplicate()
        return self.snapshot.promoting(replace(run, upheld=sorted({*run.upheld, *self._amended.upheld})))

    def _refuse_duplicate(self) -> None:
        current = self.snapshot.current_runs(self.run.exam)
        refuse_duplicate(self.folder, {run.year: self.warehouse.folder(run) for run in current})

    def _reveals_students(self) -> bool:
        if self._amends or self.run.run_id in self._history.released:
            return False
        from warehouse.disclosure import reveals_students

        return reveals_students(self.warehouse, self.folder)

    @property
    def _loss(self) -> str:
        return f"{self.lost:,} of the late or re-marked scripts approved for run {self._history.latest}"

    @property
    def _amends(self) -> str | None:
        return self._manifest.inputs.get(AMENDS)

    @cached_property
    def _manifest(self) -> Manifest:
        return Manifest.read(self.folder.path)

    @cached_property
    def _history(self) -> History:
        return History.of(self.snapshot, self.run.exam, self.run.year)

    @cached_property
    def _amended(self) -> AmendedScripts:
        latest = self.snapshot.accepted_run(self._history.latest or "")
        return (
            amended_scripts(latest, self.warehouse.folder(latest), self.folder)
            if latest
            else AmendedScripts()
        )


def rollback_target(snapshot: Snapshot, exam: str, year: int, to: str | None) -> RunEntry:
    if to is None:
        snapshot.require_current(exam, year)
        to = History.of(snapshot, exam, year).previous
        if not (to and snapshot.accepted_run(to)):
            why = f", since run {to} was pruned" if to else ""
            raise Refusal(
                f"{exam} {year} has no earlier run to go back to{why}. `cogpath runs` lists its runs; "
                "--to names one, and --withdraw leaves the year with none."
            )
    run = snapshot.find(to)
    if (run.exam, run.year) != (exam, year):
        raise Refusal(f"Run {run.run_id} is of {run.exam} {run.year}, not of {exam} {year}.")
    if run.status == "held":
        raise Refusal(f"Run {run.run_id} is held. Only `cogpath approve` publishes it.")
    return run


def described(event: Event, verb: str | None = None) -> str:
    """Words an event without its reason, which is free text and must not reach Prefect."""
    return f"{verb or DONE[event.action]} by {' '.join(event.actor.split())} on {event.happened_at[:10]}"


def _chosen(event: Event) -> str:
    return described(event, "restored" if event.action == "rollback" else None)
