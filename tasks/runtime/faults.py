"""Tells transient faults from permanent ones, and words both so that Prefect stores no student's data."""

import errno
import os
import re
import traceback
from collections.abc import Iterator, Mapping
from contextvars import ContextVar

import duckdb

from warehouse.errors import Fault, Refusal, system_error

TRANSIENT = (
    *(errno.EAGAIN, errno.EBUSY, errno.EIO, errno.EMFILE, errno.ENFILE, errno.ESTALE, errno.ETIMEDOUT),
    *(errno.ECONNRESET, errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETDOWN, errno.ENOTCONN),
)
PERMANENT = (errno.EACCES, errno.EDQUOT, errno.EFBIG, errno.ENOENT, errno.ENOSPC, errno.EPERM, errno.EROFS)

# What each option or quoted command is called where this run was started, such as a form's field.
options: ContextVar[Mapping[str, str]] = ContextVar("options")


class TransientFault(Fault):
    """A fault that a retry may cure."""


def is_transient(fault: BaseException) -> bool:
    """Whether the storage or the network failed briefly, however a library wrapped that.

    Bad data never counts.
    """
    return any(map(_transient_cause, _chain(fault)))


def explained(fault: Exception) -> Refusal:
    """The fault as a refusal for the user. A library's own text is withheld, since it may quote the data."""
    if isinstance(fault, Fault):
        return fault
    if cause := next(filter(None, map(_transient_cause, _chain(fault))), None):
        return TransientFault(f"The storage or the network failed ({cause}). That may pass: try again later.")
    if isinstance(fault, Refusal):
        fault.args = (respelled(str(fault)),)
        return fault
    if number := system_error(fault, PERMANENT + TRANSIENT):
        file = getattr(fault, "filename", None)
        return Fault(f"{os.strerror(number)}{f' ({file})' if file else ''}.")
    place = traceback.extract_tb(fault.__traceback__)[-1]
    message = f"cogpath failed with {type(fault).__name__} in {place.name}. This is a fault of its own."
    return Fault(message, details="".join(traceback.format_exception(fault)))


def respelled(text: str) -> str:
    """Replaces each command-line option in the text by its name where the run was started.

    A quoted command is replaced only as a whole, and only if it has such a name.
    """
    names = options.get({})
    return re.sub(
        r"`[^`]*`|--([a-z]+)\b(?: FILE)?", lambda found: names.get(found[1] or found[0], found[0]), text
    )


def _chain(fault: BaseException | None) -> Iterator[BaseException]:
    while fault:
        yield fault
        fault = fault.__cause__ or fault.__context__


def _transient_cause(fault: BaseException) -> str | None:
    if number := system_error(fault, PERMANENT + TRANSIENT):
        return os.strerror(number) if number in TRANSIENT or isinstance(fault, ConnectionError) else None
    is_io = isinstance(fault, duckdb.IOException) and "No files found" not in str(fault)
    is_kind = is_io or isinstance(fault, TransientFault | TimeoutError | ConnectionError)
    return type(fault).__name__ if is_kind else None
