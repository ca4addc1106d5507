"""A stored run, read through the same declarations as the steps that made it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from tasks.runtime.inputs import Inputs
from tasks.study import Study
from warehouse.folders import Folder
from warehouse.manifests import CALIBRATION, Manifest

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class StoredRun:
    folder: Folder

    @property
    def year(self) -> int:
        return int(self.folder.labels["year"])

    @property
    def run_id(self) -> str:
        return str(self.folder.labels["run_id"])

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.read(self.folder.path)

    @cached_property
    def study(self) -> Study:
        """The settings that it was run with. The files that they name are not at hand."""
        return Study.model_validate(self.manifest.settings)

    @property
    def calibration_id(self) -> str:
        return self.manifest.inputs.get(CALIBRATION, self.run_id)

    def derive(self, function: Callable[..., T]) -> T:
        return Inputs(self.folder, self.study, {}).derive(function)
