"""What an ingest, an approval or a rollback makes of a snapshot. No ingest undoes what a person decided."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from warehouse.amended import Amended, amended_scripts
from warehouse.errors import Damage, Fault, Refusal
from warehouse.folders import Folder
from warehouse.history import History
from warehouse.manifests import AMENDS, STANDARD, Manifest
from warehouse.snapshot import Event, RunEntry, Snapshot
from warehouse.store import Warehouse
from warehouse.twins import refuse_twins

DONE = {"approve": "approved", "rollback": "rolled back", "withdraw": "withdrawn", "discard": "discarded"}
REVEALS = (
    "Its group figures could be subtracted from those of a run that was released meanwhile, and reveal a "
    "few students. Discard it and ingest its files again, so that those groups keep their released figures."
)


@dataclass(frozen=True)
class Candidate:
    """A run that is to become its cohort's current one."""

    warehouse: Warehouse
    snapshot: Snapshot
    run: RunEntry
    folder: Folder  # its draft, if it is not stored yet

    def ingested(self, hold: bool) -> Snapshot:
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
        return snapshot.with_run(replace(run, status="held")).logging("hold", run, reason=why)

    def approved(self, by: str, reason: str) -> Snapshot:
        if problem := self._unapprovable():
            raise Refusal(f"Run {self.run.run_id} {problem}")
        approved = replace(self.run, approved_by=by, approval_reason=reason)
        return self._promoted(approved).logging("approve", self.run, by, reason)

    def restored(self, reason: str | None) -> Snapshot:
        if self.run.is_current:
            return self.snapshot
        self._refuse_twins()
        return self.snapshot.promoting(self.run).logging("rollback", self.run, reason=reason)

    @property
    def lost(self) -> int:
        """How many of the cohort's approved late and re-marked scripts it would undo."""
        return 0 if self._amends and self._amends == self._history.latest else self._amended.lost

    def _objections(self) -> Iterator[str]:
        history, twins = self._history, self._same_files()
        decision, refusals = history.decision, [history.turned_down.get(each) for each in twins]
        if decision and decision.action == "withdraw":
            yield f"{self.run.exam} {self.run.year} was {_done(decision)}."
        elif refusal := next(filter(None, refusals), None):
            yield f"A run of these files was {_done(refusal)}."
        elif decision and history.released.intersection(twins):
            yield f"These files were published before, but run {decision.run_id} was {_chosen(decision)}."
        elif held := [run for run in self.snapshot.runs if run.run_id in twins[1:] and run.status == "held"]:
            yield f"These files await approval as run {held[0].run_id}."
        if self.lost:
            yield f"It would undo {self._loss}. Put them in its file, or approve it without them."
        if self._reveals_students():
            yield REVEALS
        if problem := self._unreleased_standard():
            yield f"It {problem}"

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
        if problem := self._unreleased_standard():
            return problem
        return f"cannot be approved. {REVEALS}" if self._reveals_students() else None

    def _unreleased_standard(self) -> str | None:
        standard = None if self._amends else self._manifest.inputs.get(STANDARD)
        events = [event for event in self.snapshot.events if event.run_id == standard]
        if not events or standard in History.of(self.snapshot, events[-1].exam, events[-1].year).released:
            return None
        rests, latest = f"is on the standard of {events[-1].year}, which", events[-1]
        if latest.action == "discard":
            return f"{rests} was {_done(latest)}. Ingest this year again."
        advice = "Approve that first, or discard it and ingest this year again."
        return f"{rests} is held as run {standard}. {advice}"

    def _promoted(self, run: RunEntry) -> Snapshot:
        self._refuse_twins()
        return self.snapshot.promoting(replace(run, upheld=sorted({*run.upheld, *self._amended.upheld})))

    def _refuse_twins(self) -> None:
        current = self.snapshot.current_runs(self.run.exam)
        refuse_twins(self.folder, {run.year: self.warehouse.folder(run) for run in current})

    def _reveals_students(self) -> bool:
        if self._amends or self.run.run_id in self._history.released:
            return False
        from warehouse.differencing import reveals_students

        released = self.snapshot.released_runs(self.run.exam, self.run.year)
        return reveals_students(self.folder, [self.warehouse.folder(run) for run in released])

    def _same_files(self) -> list[str]:
        """Its id, and then those that other versions of cogpath gave to runs of the same files."""
        own, ids = self._manifest, [self.run.run_id]
        for run in self.snapshot.runs:
            if (run.exam, run.year) == (self.run.exam, self.run.year):
                with suppress(Damage):
                    other = Manifest.read(self.warehouse.folder(run).path)
                    if other.inputs == own.inputs and other.cogpath_version != own.cogpath_version:
                        ids.append(run.run_id)
        return ids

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
    def _amended(self) -> Amended:
        latest = self.snapshot.accepted_run(self._history.latest or "")
        return amended_scripts(latest, self.warehouse.folder(latest), self.folder) if latest else Amended()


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


def _done(event: Event, verb: str | None = None) -> str:
    """Without its reason, which is free text, since this reaches Prefect."""
    return f"{verb or DONE[event.action]} by {event.actor} on {event.happened_at[:10]}"


def _chosen(event: Event) -> str:
    return _done(event, "restored" if event.action == "rollback" else None)
