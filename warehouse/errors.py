"""The errors that are meant for the user."""

import os
from collections.abc import Iterable


class Refusal(Exception):
    """An error that says what is wrong, where, and what to do.

    Prefect stores `str(refusal)`, so the message holds no student data. Rows, ids and cell values go in
    `details`, which only the command line prints.
    """

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details

    def in_full(self) -> str:
        return f"{self.details}\n{self}".strip()


class Fault(Refusal):
    """An error that is not the input's fault, so the run is not recorded as rejected."""


class Damage(Fault):
    """A stored file is missing, or is not what was written."""


def system_error(fault: BaseException, among: Iterable[int]) -> int | None:
    """Finds an error's `errno`, by its text if need be: DuckDB and Rust libraries pass on only that."""
    if isinstance(fault, OSError) and fault.errno:
        return fault.errno
    text = "" if isinstance(fault, Refusal) else str(fault)
    named = (number for number in among if os.strerror(number) in text)
    return max(named, key=lambda number: len(os.strerror(number)), default=None)
