"""Short names that change whenever the thing named, or cogpath's version, does."""

import hashlib
import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from warehouse.files import checksum
from warehouse.version import VERSION

LENGTH = 16


def fingerprint(*parts: object) -> str:
    """Of JSON values, bytes, files, NumPy arrays, dataclasses and pydantic models, nested in any way."""
    text = json.dumps([VERSION, parts], sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()[:LENGTH]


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
