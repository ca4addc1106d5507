"""Declaring a step: a plain function from declared inputs to declared outputs.

    @step("Measuring reliability", RELIABILITY)
    def measure_reliability(patterns: Pooled, fit: DiagnosticFit) -> Outputs:
        yield RELIABILITY, rows
        yield warning("skills.unreliable", ...)

Each parameter names its source, as in `Annotated[DataFrame, LEVELS]`. A source is a table, an `Artifact`, a
`Setting`, something `Given`, or a function whose own parameters name their sources. A parameter with a
default is left at it when the step that writes its source does not apply. The order of the steps, and
whether a cached result can be reused, follow from these declarations.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name, walk_packages
from types import ModuleType
from typing import (
    Annotated,
    Any,
    Generic,
    NamedTuple,
    ParamSpec,
    TypeAlias,
    TypeVar,
    get_origin,
)

from cdm_engine.findings import Finding
from cdm_engine.storage import Arrays, pack, unpack
from tasks.study import Study
from warehouse.schema import Table

T = TypeVar("T")


@dataclass(frozen=True)
class Artifact(Generic[T]):
    """A step's result that is not a table, such as a fit. Its bytes hold nothing executable."""

    name: str
    encode: Callable[[T], bytes]
    decode: Callable[[bytes], T]
    is_kept: bool = False  # in the stored run; the others serve later steps only
    is_personal: bool = False  # says something of single students, so it is neither kept nor cached

    def file(self, part: int = 0) -> str:
        return self.name if self.is_kept else f".{self.name}.{part}"


@dataclass(frozen=True)
class Every:
    """A source that lists an artifact's values, one from each job of the step that writes it."""

    artifact: Artifact[Any]


@dataclass(frozen=True)
class Scan:
    """A source that gives a table as a `LazyFrame`, for one that is too large to be read whole."""

    table: Table


@dataclass(frozen=True)
class Setting:
    """A section or a value of the study file, such as `pathways.coverage`; by default, all of it."""

    path: str = ""


@dataclass(frozen=True)
class Given:
    """A source whose value the caller of the steps supplies."""

    name: str


Output: TypeAlias = Table | Artifact[Any]
Source: TypeAlias = Output | Every | Scan | Setting | Given | Callable[..., Any]

EACH = Given("each")  # the value that tells a step's jobs apart
PROGRESS = Given("progress")
RESPONSES = Given("responses")
SUPPRESSED = Given("suppressed")  # the groups that the cohort's last release hid or rounded
YEAR = Given("year")

ReportProgress = Annotated[
    Callable[..., None], PROGRESS
]  # call it during long work: it raises once cancelled
ResponseFile = Annotated[Path, RESPONSES]
ExamYear = Annotated[int, YEAR]
WholeStudy = Annotated[Study, Setting()]


class Parameter(NamedTuple):
    name: str
    source: Source
    is_optional: bool


@cache
def parameters(function: Callable[..., Any]) -> tuple[Parameter, ...]:
    declared = []
    for name, parameter in signature(function, eval_str=True).parameters.items():
        if get_origin(parameter.annotation) is not Annotated:
            raise TypeError(f"{function.__name__} does not declare where `{name}` comes from.")
        source = parameter.annotation.__metadata__[-1]
        declared.append(Parameter(name, source, parameter.default is not parameter.empty))
    return tuple(declared)


def origins(source: Source) -> Iterator[Output | Setting | Given]:
    """The tables, artifacts, settings and given values that a source depends on, through any functions."""
    if isinstance(source, Every):
        yield source.artifact
    elif isinstance(source, Scan):
        yield source.table
    elif isinstance(source, Table | Artifact | Setting | Given):
        yield source
    else:
        for parameter in parameters(source):
            yield from origins(parameter.source)


P = ParamSpec("P")
Outputs: TypeAlias = Iterator[tuple[Output, Any] | Finding]


@dataclass(frozen=True, eq=False)
class Step(Generic[P]):
    function: Callable[P, Outputs]
    doing: str  # for the log and the UI; `{}` stands for a job's value
    writes: tuple[Output, ...]  # each exactly once
    jobs: Callable[[Study], Sequence[Any]]  # a value per job; none where the step does not apply

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Outputs:
        return self.function(*args, **kwargs)

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def reads(self) -> set[Output]:
        return {each for each in origins(self.function) if isinstance(each, Table | Artifact)}

    def __reduce__(self) -> tuple[Any, ...]:
        """A step is pickled by name, so that a worker imports it."""
        return resolve_name, (f"{self.function.__module__}:{self.name}",)


def step(
    doing: str,
    *writes: Output,
    when: Callable[[Study], object] = lambda _: True,
    each: Callable[[Study], Sequence[Any]] = lambda _: [None],
) -> Callable[[Callable[P, Outputs]], Step[P]]:
    """Declares a step, with what the log calls it and what it writes.

    `when` says whether it applies to a study, and `each` gives a value for each of its jobs. A step that does
    not apply writes nothing, and the steps that need its outputs are skipped too.
    """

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


def archive(
    name: str, to_arrays: Callable[[T], Arrays], from_arrays: Callable[[Arrays], T], is_kept: bool = False
) -> Artifact[T]:
    """An artifact that is stored as NumPy arrays, in the engine's layout."""
    return Artifact(
        f"{name}.npz",
        lambda value: pack(to_arrays(value)),
        lambda content: from_arrays(unpack(content)),
        is_kept,
    )
