"""Carries out steps in the order that their declarations imply."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from graphlib import TopologicalSorter
from pathlib import Path

from cdm_engine.findings import Finding
from tasks.runtime.inputs import Inputs
from tasks.runtime.jobs import Digests, Job, findings_of
from tasks.runtime.rows import english, finding_row
from tasks.runtime.steps import EACH, PROGRESS, Artifact, Every, Given, Setting, Step, origins
from tasks.wording.findings import in_order
from warehouse.errors import Fault, Refusal
from warehouse.fingerprints import fingerprint, source_fingerprint
from warehouse.schema import Table
from warehouse.schema.runs import FINDINGS

Perform = Callable[[Job], Digests]


class Work:
    """Runs steps in one folder, and gathers their findings. Without a `cache` folder, nothing is reused."""

    def __init__(
        self, inputs: Inputs, cache: Path | None = None, stop: Callable[[], None] = lambda: None
    ) -> None:
        self.inputs, self._cache, self._stop = inputs, cache, stop
        self._steps: list[Step[...]] = []
        self._noted: dict[str, Sequence[Finding]] = {}
        self._digests: dict[str, list[str]] = {}  # by output, one for each job that wrote it

    def in_turn(self, steps: Sequence[Step[...]], perform: Perform = Job.perform) -> None:
        for step in steps:
            self._admit([step])
            self._record(step, [perform(job) for job in self._jobs(step)])

    def side_by_side(
        self, steps: Sequence[Step[...]], perform: Perform = Job.perform, workers: int = 1
    ) -> None:
        """Runs the steps on threads, each as soon as its inputs are written.

        The first failure stops them all.
        """
        needs = self._admit(steps)
        with ThreadPoolExecutor(workers, "step") as threads:
            try:
                self._follow(needs, workers, lambda job: threads.submit(copy_context().run, perform, job))
            except BaseException as fault:
                threads.shutdown(wait=False, cancel_futures=True)
                if isinstance(fault, Fault) or not isinstance(fault, Refusal):  # a rejection needs the draft
                    self._stop()
                raise

    def findings(self) -> list[Finding]:
        """The findings so far, in the order in which a reader should meet them."""
        return in_order([finding for finding, _ in self._found()])

    def note(self, finder: str, findings: Sequence[Finding]) -> None:
        """Records the findings of a check that is not a step, or replaces those of a step."""
        self._noted[finder] = findings

    def write_findings(self) -> None:
        found, words = self._found(), english(self.inputs.study.skill_names)
        finders = {id(finding): name for finding, name in found}
        ordered = in_order([finding for finding, _ in found])
        self.inputs.folder.write(
            FINDINGS, [finding_row(each, words) | {"step": finders[id(each)]} for each in ordered]
        )

    def _found(self) -> list[tuple[Finding, str]]:
        return [
            (finding, step.name)
            for step in self._steps
            if step.name not in self._noted
            for findings in self.inputs.read(Every(findings_of(step)))
            for finding in findings
        ] + [(finding, finder) for finder, findings in self._noted.items() for finding in findings]

    def _admit(self, steps: Sequence[Step[...]]) -> dict[Step[...], list[Step[...]]]:
        """Checks the steps' declarations. Gives each step that applies, with those that it must wait for."""
        self._steps += steps
        writers: dict[str, Step[...]] = {}
        for step in self._steps:
            for output in step.writes:
                if output.name in writers:
                    raise ValueError(f"{writers[output.name].name} and {step.name} both write {output.name}.")
                writers[output.name] = step
        for step in steps:
            if unwritten := sorted(each.name for each in step.reads if each.name not in writers):
                raise LookupError(
                    f"{step.name} reads {', '.join(unwritten)}, which no step writes before it."
                )
        applying = [step for step in steps if step.jobs(self.inputs.study)]
        for step in set(steps) - set(applying):
            self._record(step, [])
        needs = {step: {writers[each.name] for each in step.reads} for step in applying}
        return {step: [other for other in applying if other in needs[step]] for step in applying}

    def _follow(
        self, needs: dict[Step[...], list[Step[...]]], workers: int, submit: Callable[[Job], Future[Digests]]
    ) -> None:
        """A free worker takes the job that heads the longest chain of steps, since those must wait for it."""
        order, chain = TopologicalSorter(needs), dict.fromkeys(needs, 0)
        for step in reversed(list(TopologicalSorter(needs).static_order())):
            chain.update({earlier: max(chain[earlier], chain[step] + 1) for earlier in needs[step]})
        order.prepare()
        waiting: list[Job] = []
        started: dict[Step[...], list[Future[Digests]]] = {}
        while order.is_active():
            for step in order.get_ready():
                started[step] = []
                waiting = sorted([*waiting, *self._jobs(step)], key=lambda job: -chain[job.step])
            running = [job for jobs in started.values() for job in jobs if not job.done()]
            ended = False
            for step, jobs in list(started.items()):
                digests = [job.result() for job in jobs if job not in running]
                if len(digests) == len(jobs) and all(job.step is not step for job in waiting):
                    self._record(step, digests)
                    order.done(step)
                    del started[step]
                    ended = True
            if not ended:
                while waiting and len(running) < workers:
                    running.append(submit(job := waiting.pop(0)))
                    started[job.step].append(running[-1])
                wait(running, None, FIRST_COMPLETED)

    def _jobs(self, step: Step[...]) -> list[Job]:
        values = step.jobs(self.inputs.study) if self.inputs.has(step.function) else []
        return [
            Job(self.inputs, step, part, value, self._cached(step, value))
            for part, value in enumerate(values)
        ]

    def _record(self, step: Step[...], digests: Sequence[Digests]) -> None:
        self._digests |= {output.name: [each[output.name] for each in digests] for output in step.writes}

    def _cached(self, step: Step[...], value: object) -> Path | None:
        """The job's file in the cache, named after the source code and the content of its inputs.

        A job that writes anything personal has none.
        """
        if self._cache is None or any(output.is_personal for output in step.writes):
            return None
        read: list[object] = []
        for source in dict.fromkeys(origins(step.function)):
            if isinstance(source, Table | Artifact):
                read.append(self._digests[source.name])
            elif isinstance(source, Setting | Given) and source not in (PROGRESS, EACH):
                read.append(self.inputs.read(source))
        return self._cache / f"{fingerprint(source_fingerprint(), step.name, value, read)}.zip"
