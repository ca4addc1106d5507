"""Wald tests of each reduced model against G-DINA, step by step, and the choice among them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from cdm_engine.arrays import FloatArray
from cdm_engine.findings import Finding, reason
from cdm_engine.inference.covariance import UNDETERMINED, Covariance
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.model.derivatives import item_models, per_group
from cdm_engine.model.fit import Fit
from cdm_engine.model.items import LINKS, ItemModel, Model, from_link, to_link

REDUCED: tuple[Model, ...] = ("DINA", "DINO", "ACDM", "LLM", "RRUM")
SIMPLEST = ("DINA", "DINO")
SAME = reason("statistics.same_as_gdina")
SINGULAR = 1e-14  # a variance that is only rounding
ROUNDS = 10  # of moving the variance to the reduced model
SETTLED = 1e-3  # a probability that moves less ends them


@dataclass(frozen=True)
class WaldTest:
    item: str
    model: Model
    statistic: float | None = None
    df: int | None = None
    p_value: float | None = None
    plain_p_value: float | None = None  # with the variance at the estimate, as in the textbook test
    reason: Finding | None = None
    step: int = 1

    def accepts(self, level: float) -> bool:
        """A model that passes only because the sizes of its groups are unsure has not been shown to fit."""
        return min(self.p_value or 0, self.plain_p_value or 0) > level


def wald_tests(fit: Fit, covariance: Covariance) -> list[WaldTest]:
    """Five tests for each step that requires several attributes. `fit` is an `oriented` G-DINA fit."""
    if not set(fit.models) <= {"GDINA", "LCDM"}:
        raise ValueError("Wald tests start from a G-DINA fit.")
    with single_threaded_blas():
        return [
            replace(test, step=fit.item_steps.labels[row][1])
            for row, item in enumerate(item_models(fit))
            if item.groups.shape[1] > 1
            for test in _of_item(fit, row, item, covariance)
        ]


def select_models(
    items: Sequence[str], tests: Iterable[WaldTest], level: float = 0.05, prefer_simplest: bool = False
) -> dict[str, Model | tuple[Model, ...]]:
    """Per item, the accepted model with the largest p, or else G-DINA; one per step, if it has several.

    With `prefer_simplest`, DINA and DINO go before the additive models whenever one of them is accepted.
    """
    chosen: dict[str, dict[int, Model]] = {item: {1: "GDINA"} for item in items}
    for test in sorted(
        tests, key=lambda test: (prefer_simplest and test.model in SIMPLEST, test.p_value or 0)
    ):
        steps = chosen.setdefault(test.item, {})
        steps[test.step] = test.model if test.accepts(level) else steps.get(test.step, "GDINA")
    return {item: _per_step(chosen[item]) for item in items}


def _per_step(chosen: dict[int, Model]) -> Model | tuple[Model, ...]:
    models = tuple(chosen.get(step, "GDINA") for step in range(1, max(chosen) + 1))
    return models if len(models) > 1 else models[0]


def _of_item(fit: Fit, row: int, item: ItemModel, covariance: Covariance) -> Iterator[WaldTest]:
    name, success = fit.item_steps.labels[row][0], per_group(item, fit.success[row])
    for model in REDUCED:
        if covariance.reason:
            yield WaldTest(name, model, reason=covariance.reason)
        elif not len(contrasts := _contrasts(model, item)):
            yield WaldTest(name, model, reason=SAME)
        else:
            restriction = _Restriction(
                success, covariance.joint[row], *_linearised(model, contrasts, success)
            )
            yield _test(name, model, restriction, covariance.n_clusters)


def _contrasts(model: Model, item: ItemModel) -> FloatArray:
    """(restrictions, groups): sums of the linked probabilities that are zero under the model."""
    reduced = ItemModel.of(model, np.ones(item.groups.shape[1], dtype=bool), item.groups)
    contrasts: FloatArray = linalg.null_space(reduced.main_effects[reduced.of_state].T).T
    return contrasts


def _linearised(model: Model, contrasts: FloatArray, success: FloatArray) -> tuple[FloatArray, FloatArray]:
    """By the delta method: orthonormal contrasts of the probabilities themselves, and their values."""
    link = LINKS.get(model, "identity")
    predictor = to_link(link, success)
    basis, triangle = np.linalg.qr((contrasts / from_link(link, predictor)[1]).T)
    return basis, np.linalg.solve(triangle.T, contrasts @ predictor)


@dataclass(frozen=True)
class _Restriction:
    success: FloatArray  # (groups,)
    joint: FloatArray
    basis: FloatArray  # (groups, restrictions)
    distance: FloatArray  # (restrictions,)

    def squares(self) -> tuple[FloatArray, FloatArray]:
        """The squared z of each testable restriction: with the variance at the estimate, and at the model.

        A probability is a ratio, of right answers to the size of a group that nobody observes. As in
        Fieller's method, the variance where the reduced model holds is the one that allows for that size.
        """
        plain, gap = self._at(np.zeros(len(self.success)))
        for _ in range(ROUNDS):
            squares, nearer = self._at(gap)
            if np.abs(nearer - gap).max() < SETTLED:
                break
            gap = (gap + nearer) / 2
        return plain, squares

    def _at(self, gap: FloatArray) -> tuple[FloatArray, FloatArray]:
        """With the variance taken at `success - gap`: the squares, and the gap to the reduced model."""
        ratio = np.hstack([np.eye(len(gap)), np.diag(gap)])
        covariance = ratio @ self.joint @ ratio.T @ self.basis
        variances, directions = np.linalg.eigh(self.basis.T @ covariance)
        distance = self.distance @ directions
        pull = distance / np.maximum(variances, SINGULAR)
        is_testable = (variances < UNDETERMINED**2) & (variances > SINGULAR)
        nearest = np.clip(self.success - covariance @ directions @ pull, 0, 1)
        return (distance * pull)[is_testable], self.success - nearest


def _test(item: str, model: Model, restriction: _Restriction, n_clusters: int | None) -> WaldTest:
    plain, squares = restriction.squares()
    if not len(plain) or not len(squares):
        return WaldTest(item, model, reason=reason("statistics.undetermined_test"))
    if n_clusters and n_clusters <= max(len(plain), len(squares)):
        return WaldTest(item, model, reason=reason("statistics.few_clusters", clusters=n_clusters))
    p_value, plain_p_value = (_p_value(each, n_clusters) for each in (squares, plain))
    return WaldTest(item, model, float(squares.sum()), len(squares), p_value, plain_p_value)


def _p_value(squares: FloatArray, n_clusters: int | None) -> float:
    df = len(squares)
    if n_clusters is None:
        return float(special.chdtrc(df, squares.sum()))
    ratio = squares.sum() * (n_clusters - df) / ((n_clusters - 1) * df)  # Hotelling's T² as an F
    return float(special.fdtrc(df, n_clusters - df, ratio))
