"""A step: a plain function from declared inputs to declared outputs.

    @step("Measuring reliability", RELIABILITY)
    def measure_reliability(patterns: Pooled, fit: DiagnosticFit) -> Outputs:
        yield RELIABILITY, rows
        yield warning("skills.unreliable", ...)

Its order among the others, and when an earlier result can serve, follow from the declarations.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from pkgutil import resolve_name, walk_packages
from types import ModuleType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeAlias

from cdm_engine.findings import Finding
from tasks.runtime.sources import Artifact, Output, origins, parameters
from warehouse.schema import Table

if TYPE_CHECKING:
    from tasks.study import Study

P = ParamSpec("P")
Outputs: TypeAlias = Iterator[tuple[Output, Any] | Finding]


@dataclass(frozen=True, eq=False)
class Step(Generic[P]):
    function: Callable[P, Outputs]
    doing: str  # for the log and the UI; `{}` stands for a job's value
    writes: tuple[Output, ...]  # each exactly once
    jobs: Callable[["Study"], Sequence[Any]]  # a value per job; none where the step does not apply

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Outputs:
        return self.function(*args, **kwargs)

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def reads(self) -> set[Output]:
        return {each for each in origins(self.function) if isinstance(each, Table | Artifact)}

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker imports it by name."""
        return resolve_name, (f"{self.function.__module__}:{self.name}",)


def step(
    doing: str,
    *writes: Output,
    when: Callable[["Study"], object] = lambda _: True,
    each: Callable[["Study"], Sequence[Any]] = lambda _: [None],
) -> Callable[[Callable[P, Outputs]], Step[P]]:
    """A step that does not apply writes nothing, and those that need its outputs do not apply either."""

    def declare(function: Callable[P, Outputs]) -> Step[P]:
        parameters(function)  # refuses an undeclared one
        return Step(function, doing, writes, lambda study: each(study) if when(study) else [])

    return declare


def steps_in(*packages: ModuleType) -> list[Step[...]]:
    """Every step that the packages' modules define, at any depth."""
    names = [
        each.name for package in packages for each in walk_packages(package.__path__, f"{package.__name__}.")
    ]
    return [
        value
        for name in names
        for value in vars(import_module(name)).values()
        if isinstance(value, Step) and value.function.__module__ == name
    ]
