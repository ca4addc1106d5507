"""Wald tests of each reduced model against G-DINA, item by item, and the choice among them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from cdm_engine.arrays import FloatArray
from cdm_engine.models import LINKS, ItemModel, Model, from_link, to_link
from cdm_engine.results import Fit
from cdm_engine.statistics.derivatives import item_models, per_group
from cdm_engine.statistics.information import UNDETERMINED, Covariance
from cdm_engine.threads import single_threaded_blas

REDUCED: tuple[Model, ...] = ("DINA", "DINO", "ACDM", "LLM", "RRUM")
SIMPLEST = ("DINA", "DINO")


@dataclass(frozen=True)
class WaldTest:
    item: str
    model: Model
    statistic: float | None = None
    df: int | None = None
    p_value: float | None = None
    reason: str | None = None


def wald_tests(fit: Fit, covariance: Covariance) -> list[WaldTest]:
    """Five tests for each item that requires several attributes. `fit` is an `oriented` G-DINA fit."""
    if not set(fit.models) <= {"GDINA", "LCDM"}:
        raise ValueError("Wald tests start from a G-DINA fit.")
    with single_threaded_blas():
        return [
            test
            for row, item in enumerate(item_models(fit))
            if item.groups.shape[1] > 1
            for test in _of_item(fit.qmatrix.items[row], item, fit.success[row], covariance, row)
        ]


def select_models(
    items: Sequence[str], tests: Iterable[WaldTest], level: float = 0.05, prefer_simplest: bool = False
) -> dict[str, Model]:
    """Per item, the model with the largest p above `level`, or else G-DINA.

    With `prefer_simplest`, DINA and DINO go before the additive models whenever one of them passes.
    """
    passed = [test for test in tests if test.p_value is not None and test.p_value > level]
    passed.sort(key=lambda test: (prefer_simplest and test.model in SIMPLEST, test.p_value))
    best = {test.item: test.model for test in passed}
    return {item: best.get(item, "GDINA") for item in items}


def _of_item(
    name: str, item: ItemModel, success: FloatArray, covariance: Covariance, row: int
) -> Iterator[WaldTest]:
    for model in REDUCED:
        contrasts = _contrasts(model, item)
        if covariance.reason:
            yield WaldTest(name, model, reason=covariance.reason)
        elif not len(contrasts):
            yield WaldTest(name, model, reason="On the permitted states this model is the same as G-DINA.")
        else:
            squares = _squares(model, contrasts, per_group(item, success), covariance.items[row])
            yield _test(name, model, squares, covariance.n_clusters)


def _contrasts(model: Model, item: ItemModel) -> FloatArray:
    """(restrictions, groups): sums of the linked probabilities that are zero under the model."""
    reduced = ItemModel.of(model, np.ones(item.groups.shape[1], dtype=bool), item.groups)
    contrasts: FloatArray = linalg.null_space(reduced.main_effects[reduced.of_state].T).T
    return contrasts


def _squares(model: Model, contrasts: FloatArray, success: FloatArray, covariance: FloatArray) -> FloatArray:
    """The squared z of each independent restriction that the answers can test, by the delta method."""
    link = LINKS.get(model, "identity")
    predictor = to_link(link, success)
    basis, triangle = np.linalg.qr((contrasts / from_link(link, predictor)[1]).T)
    distance = np.linalg.solve(triangle.T, contrasts @ predictor)  # on the scale of probabilities
    variances, directions = np.linalg.eigh(basis.T @ covariance @ basis)
    is_testable = (variances < UNDETERMINED**2) & (variances > 1e-14)
    squares: FloatArray = (distance @ directions[:, is_testable]) ** 2 / variances[is_testable]
    return squares


def _test(item: str, model: Model, squares: FloatArray, n_clusters: int | None) -> WaldTest:
    statistic, df = float(squares.sum()), len(squares)
    if not df:
        return WaldTest(
            item, model, reason="The answers do not determine the probabilities that it compares."
        )
    if n_clusters is None:
        return WaldTest(item, model, statistic, df, float(special.chdtrc(df, statistic)))
    if n_clusters <= df:
        return WaldTest(item, model, reason=f"{n_clusters} clusters are too few to test {df} restrictions.")
    ratio = statistic * (n_clusters - df) / ((n_clusters - 1) * df)  # Hotelling's T² as an F
    return WaldTest(item, model, statistic, df, float(special.fdtrc(df, n_clusters - df, ratio)))
