"""The Markdown that the person who signs off reads in Prefect's UI. It counts students, and names none."""

import json
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import quote, urlencode
from uuid import UUID

import httpx
from prefect import get_client
from prefect.exceptions import ObjectNotFound

from tasks.products import differences
from tasks.release import APPROVE, DISCARD, REPORT_PAGE, ROLL_BACK, SIGN_OFF_PAGE
from tasks.release.artifacts import unstyled
from tasks.release.deciding import left_behind
from tasks.release.products import publisher
from tasks.release.standing import HELD, approval, sentence_on, standing_of
from tasks.reports.contents.results import Results
from tasks.reports.pages.cohort import COHORT_REPORT, cohort_report
from tasks.reports.pages.markdown import escaped
from tasks.reports.terminal.differences import describe
from warehouse.errors import Refusal
from warehouse.history import History
from warehouse.snapshot import RunEntry, Snapshot
from warehouse.store import Warehouse


@dataclass(frozen=True)
class SignOffPages:
    store: Warehouse
    snapshot: Snapshot
    _deployments: dict[str, UUID | None] = field(default_factory=dict)  # by name, as they are looked up

    @cached_property
    def held(self) -> list[RunEntry]:
        return [run for run in self.snapshot.runs if run.status == "held"]

    def overview(self) -> str:
        """Writes the artifact `sign-off`: each run that awaits approval, and then what is published."""
        parts = [] if self.held else ["## Nothing awaits approval"]
        for run in sorted(self.held, key=lambda run: (run.exam, run.year)):
            parts += [f"## {escaped(run.exam)} {run.year} awaits approval", *self._about(run)]
        released = {(run.exam, run.year) for run in self.snapshot.runs if run.status == "published"}
        if rows := [self._row(*each) for each in sorted(released, key=lambda each: (each[0], -each[1]))]:
            parts += ["## Published", "\n".join(["|Cohort|Run|Reports|Earlier runs|", "|-|-|-|-|", *rows])]
        return "\n\n".join(parts)

    def of_run(self, run_id: str) -> str:
        """Writes the artifact `report`. Where the server has no page to link to, it holds the report."""
        if not (run := self.snapshot.accepted_run(run_id)):
            return escaped(f"Run {run_id} {standing_of(self.snapshot, run_id).predicate}")
        file = self.store.reports(run_id) / COHORT_REPORT
        parts = [*self._about(run), f"The report's file is {escaped(str(file))}"]
        parts.append(f"[All that awaits approval, or is published]({SIGN_OFF_PAGE})")
        if not self._has_report_page:
            parts.append(unstyled(cohort_report(Results.of(self.store, run))))
        return "\n\n".join(parts)

    def _about(self, run: RunEntry) -> Iterator[str]:
        yield f"**{escaped(sentence_on(self.snapshot, run.run_id))}**"
        yield self.reports(run)
        if standing_of(self.snapshot, run.run_id).name == HELD:
            yield "### What approving would change"
            try:
                yield from self._changes(run)
            except Refusal as refusal:
                yield f"**{escaped(str(refusal))}**"
            yield self._decisions(run)
            yield f"In a terminal:\n\n    {approval(self.store, run.run_id)}"

    def _changes(self, run: RunEntry) -> Iterator[str]:
        """Tries the approval on a copy of the snapshot, and so refuses as the approval would."""
        after = publisher(self.store).promotion(self.snapshot, run.run_id).approved("nobody", "a trial")
        if self.snapshot.current_run(run.exam, run.year):
            old, new = differences.choose(self.snapshot, (run.run_id,))
            yield textwrap.indent(describe(self.store, old, new), "    ")
        else:
            students = Results.of(self.store, run).n_students
            yield f"The year has no published results. It would get those of {students:,} students."
        yield from (f"Afterwards: {escaped(line)}" for line in left_behind(after, run.exam))

    def _decisions(self, run: RunEntry) -> str:
        forms = [self._form("Approve", APPROVE, run=run.run_id)]
        if run.status == "held":
            forms.append(self._form("Discard", DISCARD, run=run.run_id))
        return f"### {' · '.join(forms)}"

    def _row(self, exam: str, year: int) -> str:
        run = self.snapshot.current_run(exam, year)
        cells = (
            f"{escaped(exam)} {year}",
            f"{run.run_id if run else 'Withdrawn'}<br>{self._undoing(exam, year)}",
            self.reports(run, "Cohort", "Schools") if run else "",
            "<br>".join(each.run_id for each in self.snapshot.released_runs(exam, year) if each != run),
        )
        return f"|{'|'.join(cells)}|"

    def _undoing(self, exam: str, year: int) -> str:
        """The link names the run to restore, so that following it twice undoes no more."""
        history, cohort = History.of(self.snapshot, exam, year), {"exam": exam, "year": year}
        if history.previous and self.snapshot.accepted_run(history.previous):
            label = "Roll back" if history.current else "Restore"
            return self._form(label, ROLL_BACK, **cohort, to=history.previous)
        return self._form("Withdraw", ROLL_BACK, **cohort, withdraw=True) if history.current else ""

    def reports(
        self, run: RunEntry, cohort: str = "Open the cohort report", schools: str = "Schools' reports"
    ) -> str:
        if not self._has_report_page:
            return "`cogpath report` writes its reports."
        page = f"{REPORT_PAGE}?{urlencode({'run': run.run_id, 'warehouse': self.store.root})}"
        return f"[{cohort}]({page}) · [{schools}]({page}&show=groups)"

    def _form(self, label: str, deployment: str, **fields: object) -> str:
        """Links to a deployment's form with these fields filled in, or names it if it is not deployed."""
        if deployment not in self._deployments:
            try:
                self._deployments[deployment] = (
                    get_client(sync_client=True).read_deployment_by_name(deployment).id
                )
            except ObjectNotFound:
                self._deployments[deployment] = None
        if not (found := self._deployments[deployment]):
            return f"{label}: `{deployment}`"
        filled = quote(json.dumps({**fields, "warehouse": str(self.store.root)}))
        return f"[{label}](/deployments/deployment/{found}/run?parameters={filled})"

    @cached_property
    def _has_report_page(self) -> bool:
        """Only a server that cogpath started has it."""
        try:
            get_client(sync_client=True).request("HEAD", REPORT_PAGE)  # type: ignore[arg-type]
        except httpx.HTTPStatusError:
            return False
        return True
