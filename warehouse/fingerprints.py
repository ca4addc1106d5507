"""Short names that change whenever the thing named, or cogpath's version, does."""

import hashlib
import json
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

from warehouse.files import checksum
from warehouse.version import VERSION

LENGTH = 16  # hexadecimal digits: 64 bits, so that no two runs of a warehouse share an id by chance
SOURCE = Path(__file__).resolve().parents[1]
COMPUTING = ("cdm_engine", "expectations", "tasks", "warehouse")  # the packages that make stored results
REPORTING = "tasks/reports/"  # within those, the one that only reads them


def fingerprint(*parts: object) -> str:
    """Digests JSON values, bytes, files, NumPy arrays, dataclasses and pydantic models, nested in any way."""
    text = json.dumps([VERSION, parts], sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()[:LENGTH]


@cache
def source_fingerprint() -> str:
    """Changes with any code that computes or declares a stored result, whatever the version number says.

    A run's id and every cached result depend on it, so that a new or edited step is run on a stored year too.
    """
    files = (file for package in COMPUTING for file in (SOURCE / package).rglob("[!.]*"))
    code = {file.relative_to(SOURCE).as_posix(): file for file in files if file.suffix in (".py", ".c", ".h")}
    return fingerprint(
        {name: file.read_text("utf-8") for name, file in code.items() if not name.startswith(REPORTING)}
    )


def _plain(value: Any) -> object:
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, Path):
        return checksum(value)
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if hasattr(value, "tobytes") and not value.dtype.hasobject:
        return [str(value.dtype), value.shape, value.tobytes()]
    raise TypeError(f"A {type(value).__name__} has no fingerprint.")
