"""How fits are stored: NumPy archives of named arrays, which hold nothing executable.

The names here are the stored layout. A release that changes them raises LAYOUT, and migrates the old one.
"""

import io
import json
import zlib
from collections.abc import Iterator, Mapping
from os import PathLike
from typing import IO, Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import numpy as np

from cdm_engine.arrays import number
from cdm_engine.data.categories import Categories
from cdm_engine.data.passages import Passages, Testlets
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.inference.graded_posterior import GradedPosterior
from cdm_engine.inference.posterior import Posterior
from cdm_engine.kernel.averaging import Draws
from cdm_engine.model.ability import Fit2PL
from cdm_engine.model.fit import Fit
from cdm_engine.model.graded import GradedDraws, GradedItems, Nodes

LAYOUT = 3
POSTERIOR_ARRAYS = (
    "cells",
    "cell_draws",
    "share_draws",
    "scoring_draws",
    "mastery_draws",
    "inflation",
    "prior_part",
    "is_determined",
)

Arrays = Mapping[str, Any]


class StoredCalibration(NamedTuple):
    posterior: Posterior | None  # None if the exam had no Q-matrix
    ability: Fit2PL


def load_calibration(file: str | PathLike[str] | IO[bytes]) -> StoredCalibration:
    """The models in a file that `cogpath export calibration` wrote."""
    try:
        with ZipFile(file) as archive:
            fits = {name: unpack(archive.read(name)) for name in archive.namelist() if name.endswith(".npz")}
        posterior = posterior_from(fits["posterior.npz"]) if "posterior.npz" in fits else None
        return StoredCalibration(posterior, ability_from(fits["ability.npz"]))
    except (BadZipFile, zlib.error, EOFError, KeyError) as error:
        raise ValueError(f"This is not a whole calibration file: {error}") from None


def pack(arrays: Arrays) -> bytes:
    buffer = io.BytesIO()
    with ZipFile(buffer, "w", compresslevel=1) as archive:  # np.savez has no quick level
        for name, value in {"layout": LAYOUT, **arrays}.items():
            archive.compression = ZIP_STORED if name.endswith("draws") else ZIP_DEFLATED  # draws are noise
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, value, allow_pickle=False)
    return buffer.getvalue()


def unpack(content: bytes) -> Arrays:
    arrays: Arrays = np.load(io.BytesIO(content))  # which reads each array when it is asked for
    if (layout := arrays["layout"]) > LAYOUT:
        raise ValueError(f"These arrays have layout {layout}, and this release reads up to {LAYOUT}.")
    return arrays


def qmatrix_arrays(qmatrix: QMatrix) -> Arrays:
    by_step = {f"qmatrix_steps_{qmatrix.items.index(item)}": rows for item, rows in qmatrix.by_step.items()}
    mended = {f"qmatrix_mended_{qmatrix.items.index(item)}": rows for item, rows in qmatrix.mended.items()}
    return {
        "items": qmatrix.items,
        "attributes": qmatrix.attributes,
        "qmatrix": qmatrix.entries,
        **by_step,
        **mended,
        "qmatrix_loose": np.array(sorted(qmatrix.loose), str),
    }


def qmatrix_from(arrays: Arrays) -> QMatrix:
    items = tuple(arrays["items"].tolist())
    by_step, mended = (
        {item: arrays[f"{kind}_{place}"] for place, item in enumerate(items) if f"{kind}_{place}" in arrays}
        for kind in ("qmatrix_steps", "qmatrix_mended")
    )
    loose = frozenset(map(str, arrays.get("qmatrix_loose", ())))
    return QMatrix(items, tuple(arrays["attributes"].tolist()), arrays["qmatrix"], by_step, mended, loose)


def fit_arrays(fit: Fit) -> Arrays:
    return {
        **_estimate_arrays(fit),
        **qmatrix_arrays(fit.qmatrix),
        "models": fit.models,
        "states": fit.states,
        "success": fit.success,
        "shares": fit.cohort_shares,
        "monotone": fit.monotone,
        "structure": fit.structure,
    }


def fit_from(arrays: Arrays) -> Fit:
    return Fit(
        **_estimate_from(arrays),
        qmatrix=qmatrix_from(arrays),
        models=tuple(arrays["models"].tolist()),
        states=arrays["states"],
        success=arrays["success"],
        cohort_shares=arrays["shares"],
        monotone=arrays["monotone"].item(),
        structure=arrays["structure"].item(),
    )


def posterior_arrays(posterior: Posterior) -> Arrays:
    arrays = {**fit_arrays(posterior.fit), **{name: getattr(posterior, name) for name in POSTERIOR_ARRAYS}}
    if not isinstance(posterior, GradedPosterior):
        return arrays
    marks = posterior.borderline_marks or np.nan
    return {**arrays, **graded_arrays(posterior.graded), "cuts": posterior.cuts, "borderline_marks": marks}


def posterior_from(arrays: Arrays) -> Posterior:
    """A fit with no draws is a posterior at one point."""
    if "cell_draws" not in arrays:
        return Posterior.of(fit_from(arrays), arrays["is_determined"])
    if arrays["layout"] == 1:  # which held the factor on the standard deviation
        arrays = {**arrays, "inflation": arrays["widening"] ** 2}
    fit, shared = fit_from(arrays), {name: arrays[name] for name in POSTERIOR_ARRAYS}
    if "cuts" not in arrays:
        return Posterior(fit, **shared)
    graded, marks = graded_from(arrays), number(arrays["borderline_marks"])
    return GradedPosterior(fit, **shared, graded=graded, cuts=arrays["cuts"], borderline_marks=marks)


def graded_arrays(graded: GradedDraws) -> Arrays:
    return {
        "required": graded.items.required,
        "graded_draws": graded.vectors,
        "node_draws": graded.nodes.points,  # stored, so that no later library can change a result
        **_passages_arrays(graded.passages),
    }


def graded_from(arrays: Arrays) -> GradedDraws:
    items, nodes = GradedItems(arrays["required"]), Nodes.of(arrays["node_draws"])
    return GradedDraws(items, arrays["graded_draws"], nodes, _passages_from(arrays))


def fits_arrays(fits: Mapping[str, Fit]) -> Arrays:
    return {f"{name}/{key}": value for name, fit in fits.items() for key, value in fit_arrays(fit).items()}


class StoredFits(Mapping[str, Fit]):
    """Each is unpacked when it is asked for: with many states, a fit is large."""

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._names = dict.fromkeys(path.split("/")[0] for path in arrays if "/" in path)

    def __getitem__(self, name: str) -> Fit:
        paths = (path.partition("/") for path in self._arrays)
        return fit_from({key: self._arrays[f"{name}/{key}"] for own, _, key in paths if own == name})

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def draws_arrays(draws: Draws) -> Arrays:
    return {**dict(zip(Draws._fields[:3], draws[:3], strict=True)), **draws.testlets._asdict()}


def draws_from(arrays: Arrays) -> Draws:
    testlets = Testlets(tuple(arrays["numbers"].tolist()), arrays["effects"], arrays["n_nodes"].item())
    return Draws(arrays["cells"], arrays["probabilities"], arrays["shares"], testlets)


def ability_arrays(fit: Fit2PL) -> Arrays:
    return {
        **_estimate_arrays(fit),
        "items": fit.items,
        "discrimination": fit.discrimination,
        "intercept": fit.intercept,
        "means": fit.means,
        "deviations": fit.deviations,
    }


def ability_from(arrays: Arrays) -> Fit2PL:
    return Fit2PL(
        **_estimate_from(arrays),
        items=tuple(arrays["items"].tolist()),
        discrimination=arrays["discrimination"],
        intercept=arrays["intercept"],
        means=arrays["means"],
        deviations=arrays["deviations"],
    )


def _estimate_arrays(fit: Fit | Fit2PL) -> Arrays:
    categories = {item: [each.cuts, each.marks] for item, each in fit.categories.items()}
    return {
        "categories": json.dumps(categories),
        **_passages_arrays(fit.passages),
        "deviance": fit.deviance,
        "n_parameters": fit.n_parameters,
        "students": fit.cohort_sizes,
        "converged": fit.converged,
        "iterations": fit.steps,
    }


def _estimate_from(arrays: Arrays) -> dict[str, Any]:
    categories = json.loads(arrays["categories"].item())
    return {
        "categories": {
            item: Categories(tuple(cuts), tuple(marks)) for item, (cuts, marks) in categories.items()
        },
        "passages": _passages_from(arrays),
        "deviance": arrays["deviance"].item(),
        "n_parameters": arrays["n_parameters"].item(),
        "cohort_sizes": tuple(arrays["students"].tolist()),
        "converged": arrays["converged"].item(),
        "steps": arrays["iterations"].item(),
    }


def _passages_arrays(passages: Passages) -> Arrays:
    return {"passages": json.dumps([dict(passages.of_item), dict(passages.effects)])}


def _passages_from(arrays: Arrays) -> Passages:
    return Passages(*json.loads(arrays["passages"].item()) if "passages" in arrays else ())
