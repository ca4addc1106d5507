"""Fits kept with a run, as NumPy archives that hold nothing executable."""

import io
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, TypeVar

import numpy as np

from cdm_engine import Fit, Fit2PL, QMatrix
from tasks.inputs import patterns_key
from tasks.run import Run
from warehouse.folders import Folder

F = TypeVar("F", Fit, Fit2PL)

DIAGNOSTIC = "diagnostic"
ABILITY = "2PL"


def stored_fit(source: Run | Folder, name: str = DIAGNOSTIC) -> Fit:
    """The monotone fit that diagnoses students, or an unconstrained candidate named as in `model_fits`."""
    return decode(Fit, _attachment(source, "GDINA" if name == "LCDM" else name))


def stored_2pl(source: Run | Folder) -> Fit2PL:
    return decode(Fit2PL, _attachment(source, ABILITY))


def store(run: Run, name: str, fit: Fit | Fit2PL) -> None:
    run.folder.attach(f"fit-{name}.npz", encode(fit))


def cached_fit(run: Run, kind: type[F], key: object, compute: Callable[[], F]) -> F:
    """`compute()`, unless an earlier attempt finished it for the same responses and `key`."""
    return decode(kind, run.cached([kind.__name__, patterns_key(run), key], lambda: encode(compute())))


def encode(fit: Fit | Fit2PL) -> bytes:
    fields = asdict(fit)
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **fields.pop("qmatrix", {}), **fields)
    return buffer.getvalue()


def decode(kind: type[F], data: bytes) -> F:
    fields = {name: _restored(value) for name, value in np.load(io.BytesIO(data)).items()}
    if kind is Fit:
        fields["qmatrix"] = QMatrix(fields.pop("items"), fields.pop("attributes"), fields.pop("entries"))
    return kind(**fields)


def _restored(value: np.typing.NDArray[Any]) -> Any:
    """Scalars, and tuples of text or of counts, were saved as arrays."""
    if not value.ndim:
        return value.item()
    return tuple(value.tolist()) if value.dtype.kind in "Ui" else value


def _attachment(source: Run | Folder, name: str) -> bytes:
    return (source.folder if isinstance(source, Run) else source).attachment(f"fit-{name}.npz")
