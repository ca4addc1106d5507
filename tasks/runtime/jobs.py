"""Runs one step and writes its outputs, or copies them from the cache if its inputs are unchanged."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import polars as pl

from cdm_engine.findings import Finding
from tasks.runtime.inputs import Inputs
from tasks.runtime.rows import as_frame, english, parts, worded
from tasks.runtime.steps import PROGRESS, Artifact, Output, Step
from tasks.wording.findings import decode, encode
from warehouse.files import replacing
from warehouse.fingerprints import fingerprint
from warehouse.folders import Folder
from warehouse.schema import Table

Digests = dict[str, str]  # of the content of each output, by its name
HASHED_ROWS = 2**20  # hashed at a time, to bound the memory; it changes no result


def findings_of(step: Step[...]) -> Artifact[list[Finding]]:
    return Artifact(
        f"findings-{step.name}", lambda found: encode(found).encode(), lambda data: decode(data.decode())
    )


class Job:
    """One call of a step. Jobs share only the run's folder, so any worker can take one."""

    def __init__(
        self, inputs: Inputs, step: Step[...], part: int, value: object, cached: Path | None
    ) -> None:
        self.inputs, self.step, self.part, self.value, self.cached = inputs, step, part, value, cached

    def __str__(self) -> str:
        return self.step.doing.format(self.value) + (" (unchanged, so reused)" if self.is_reused else "")

    @cached_property
    def is_reused(self) -> bool:
        return bool(self.cached and self.cached.exists())

    def perform(self) -> Digests:
        self.inputs.read(PROGRESS)()
        folder = self.inputs.folder
        if not (self.cached and isinstance(folder, Folder)):
            return self._compute()
        try:
            return self._reuse(self.cached, folder)
        except FileNotFoundError:
            digests = self._compute()
        with replacing(self.cached) as partial, ZipFile(partial, "w") as archive:
            for output in (*self.step.writes, findings_of(self.step)):
                for number, file in enumerate(self._files(output, folder)):
                    archive.write(file, f"{output.name}/{number}")
        return digests

    def _compute(self) -> Digests:
        """Runs the step. If it refuses the run, its outputs and findings so far are kept, to say why."""
        digests: Digests = {}
        findings: list[Finding] = []
        try:
            for given in self.inputs.call(self.step.function, self.value):
                if isinstance(given, Finding):
                    findings.append(given)
                elif given[0] not in self.step.writes or given[0].name in digests:
                    raise ValueError(
                        f"{self.step.name} writes {given[0].name} twice, or does not declare it."
                    )
                else:
                    digests[given[0].name] = self._write(*given)
        finally:
            self._write(findings_of(self.step), findings)
        if unwritten := [each.name for each in self.step.writes if each.name not in digests]:
            raise ValueError(f"{self.step.name} did not write {', '.join(unwritten)}.")
        return digests

    def _write(self, output: Output, value: Any) -> str:
        if isinstance(output, Artifact):
            return self._attach(output, output.encode(value))
        return self._write_parts(output, parts(output, value))

    def _attach(self, artifact: Artifact[Any], content: bytes) -> str:
        self.inputs.folder.attach(artifact.file(self.part), content)
        return fingerprint(content)

    def _write_parts(self, table: Table, frames: Iterable[pl.DataFrame]) -> str:
        words, hashes = english(self.inputs.study.skill_names), []
        for number, frame in enumerate(frames):
            slices = [*frame.drop(table.worded).iter_slices(HASHED_ROWS)] or [frame]
            hashes += [fingerprint(frame.columns, each.hash_rows().to_numpy()) for each in slices]
            self.inputs.folder.write(table, worded(table, frame, words), str(number or ""))
        return fingerprint(hashes) if hashes else self._write_parts(table, [as_frame(table, [])])

    def _reuse(self, cached: Path, folder: Folder) -> Digests:
        """Copies the cached outputs.

        Tables are written anew, with this run's id and its names for the attributes.
        """
        digests: Digests = {}
        with ZipFile(cached) as archive:
            for output in (*self.step.writes, findings_of(self.step)):
                names = [name for name in archive.namelist() if name.startswith(f"{output.name}/")]
                if isinstance(output, Artifact):
                    digests[output.name] = self._attach(output, archive.read(names[0]))
                else:
                    frames = (
                        pl.scan_parquet(archive.read(name)).drop(*folder.labels).collect() for name in names
                    )
                    digests[output.name] = self._write_parts(output, frames)
        return {output.name: digests[output.name] for output in self.step.writes}

    def _files(self, output: Output, folder: Folder) -> list[Path]:
        return folder.files(output) if isinstance(output, Table) else [folder.path / output.file(self.part)]
