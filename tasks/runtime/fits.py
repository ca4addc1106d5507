"""Fits as artifacts, in the engine's stored layout."""

from collections.abc import Callable
from typing import TypeVar

from cdm_engine.storage import Arrays, pack, unpack
from tasks.runtime.sources import Artifact

T = TypeVar("T")


def archive(
    name: str, to_arrays: Callable[[T], Arrays], from_arrays: Callable[[Arrays], T], is_kept: bool = False
) -> Artifact[T]:
    return Artifact(
        f"{name}.npz",
        lambda value: pack(to_arrays(value)),
        lambda content: from_arrays(unpack(content)),
        is_kept,
    )
