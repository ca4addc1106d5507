"""Where a step's arguments come from. Each parameter names its source: `Annotated[DataFrame, LEVELS]`.

A source is a table, an `Artifact`, a `Setting`, something `Given`, or a function whose own parameters name
theirs. A parameter with a default does without a source whose step did not apply.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from inspect import signature
from pathlib import Path
from typing import Annotated, Any, Generic, NamedTuple, TypeAlias, TypeVar, get_origin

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
    """What each job of a step wrote, as a list."""

    artifact: Artifact[Any]


@dataclass(frozen=True)
class Scan:
    """A table as a `LazyFrame`, for one that has a row per student and is not needed all at once."""

    table: Table


@dataclass(frozen=True)
class Setting:
    """A section or a value of the study file, such as `pathways.coverage`; by default, all of it."""

    path: str = ""


@dataclass(frozen=True)
class Given:
    """Something that the caller supplies."""

    name: str


Output: TypeAlias = Table | Artifact[Any]
Source: TypeAlias = Output | Every | Scan | Setting | Given | Callable[..., Any]

EACH = Given("each")  # the value that tells a step's jobs apart
PROGRESS = Given("progress")
RESPONSES = Given("responses")
SUPPRESSED = Given("suppressed")  # the groups that the cohort's last release hid or rounded
YEAR = Given("year")

Progress = Annotated[Callable[..., None], PROGRESS]  # call it during long work: it raises once cancelled
ResponseFile = Annotated[Path, RESPONSES]
Year = Annotated[int, YEAR]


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
    """All that a source rests on, through any functions."""
    if isinstance(source, Every):
        yield source.artifact
    elif isinstance(source, Scan):
        yield source.table
    elif isinstance(source, Table | Artifact | Setting | Given):
        yield source
    else:
        for parameter in parameters(source):
            yield from origins(parameter.source)
