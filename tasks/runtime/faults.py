"""Telling a passing fault from a lasting one, and wording either so that Prefect may store it."""

import errno
import os
import re
import traceback
from collections.abc import Iterator, Mapping
from contextvars import ContextVar

import duckdb

from warehouse.errors import Fault, Refusal, system_error

PASSING = (
    *(errno.EAGAIN, errno.EBUSY, errno.EIO, errno.EMFILE, errno.ENFILE, errno.ESTALE, errno.ETIMEDOUT),
    *(errno.ECONNRESET, errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETDOWN, errno.ENOTCONN),
)
LASTING = (errno.EACCES, errno.EDQUOT, errno.EFBIG, errno.ENOENT, errno.ENOSPC, errno.EPERM, errno.EROFS)

# What stands for each of the command line's options where the present run was started.
options: ContextVar[Mapping[str, str]] = ContextVar("options")


class PassingFault(Fault):
    """Trying again may help."""


def is_passing(fault: BaseException) -> bool:
    """True of a hiccup of the storage or the network, however a library wrapped it. Never of bad data."""
    return any(map(_hiccup, _chain(fault)))


def explained(fault: Exception) -> Refusal:
    """A library's own text is withheld: it may quote the data that it failed on."""
    if isinstance(fault, Fault):
        return fault
    if cause := next(filter(None, map(_hiccup, _chain(fault))), None):
        return PassingFault(f"The storage or the network failed ({cause}). That may pass: try again later.")
    if isinstance(fault, Refusal):
        fault.args = (respelled(str(fault)),)
        return fault
    if number := system_error(fault, LASTING + PASSING):
        file = getattr(fault, "filename", None)
        return Fault(f"{os.strerror(number)}{f' ({file})' if file else ''}.")
    place = traceback.extract_tb(fault.__traceback__)[-1]
    message = f"cogpath failed with {type(fault).__name__} in {place.name}. This is a fault of its own."
    return Fault(message, details="".join(traceback.format_exception(fault)))


def respelled(text: str) -> str:
    """With a field or a file in place of each option, except inside a quoted command."""
    names = options.get({})
    return re.sub(r"`[^`]*`|--([a-z]+)\b(?: FILE)?", lambda found: names.get(found[1], found[0]), text)


def _chain(fault: BaseException | None) -> Iterator[BaseException]:
    while fault:
        yield fault
        fault = fault.__cause__ or fault.__context__


def _hiccup(fault: BaseException) -> str | None:
    if number := system_error(fault, LASTING + PASSING):
        return os.strerror(number) if number in PASSING or isinstance(fault, ConnectionError) else None
    is_io = isinstance(fault, duckdb.IOException) and "No files found" not in str(fault)
    is_kind = is_io or isinstance(fault, PassingFault | TimeoutError | ConnectionError)
    return type(fault).__name__ if is_kind else None
