"""Wald tests of reduced models against G-DINA (de la Torre and Lee, 2013), and the choice among them.

With R p = 0 the reduced model's restrictions on a step's probabilities, and V their covariance, the
statistic is (R p)' (R V R')⁻¹ (R p). docs/methods.md#candidate-models-and-fit measures its level.

A false rejection leaves the step with G-DINA. That is the usual outcome where DINA is true and many states
answer alike under it: G-DINA is then not identified, and the whole models are better compared by BIC.
"""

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
ROUNDS = 10  # of the fixed-point iteration for the variance under the reduced model. Set by judgement
TOLERANCE = 1e-3  # on a probability, that ends the iteration. Set by judgement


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
        """Whether both p-values pass. The first alone passes wrong models where group sizes are uncertain."""
        return min(self.p_value or 0, self.plain_p_value or 0) > level


def wald_tests(fit: Fit, covariance: Covariance) -> list[WaldTest]:
    """Tests five models on each step that requires several attributes. `fit` is an `oriented` G-DINA."""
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
    """Chooses for each step the accepted model with the largest p, or else G-DINA.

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
    """Returns orthonormal contrasts of the probabilities and their values, by the delta method."""
    link = LINKS.get(model, "identity")
    predictor = to_link(link, success)
    basis, triangle = np.linalg.qr((contrasts / from_link(link, predictor)[1]).T)
    return basis, np.linalg.solve(triangle.T, contrasts @ predictor)


@dataclass(frozen=True)
class _Restriction:
    success: FloatArray  # (groups,)
    joint: FloatArray  # the covariance of those probabilities and of the groups' log shares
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
            if np.abs(nearer - gap).max() < TOLERANCE:
                break
            gap = (gap + nearer) / 2
        return plain, squares

    def _at(self, gap: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The squared z values and the gap to the reduced model, with the variance at `success - gap`."""
        ratio = np.hstack([np.eye(len(gap)), np.diag(gap)])
        covariance = ratio @ self.joint @ ratio.T @ self.basis
        variances, directions = np.linalg.eigh(self.basis.T @ covariance)
        distance = self.distance @ directions
        multipliers = distance / np.maximum(variances, SINGULAR)
        is_testable = (variances < UNDETERMINED**2) & (variances > SINGULAR)
        nearest = np.clip(self.success - covariance @ directions @ multipliers, 0, 1)
        return (distance * multipliers)[is_testable], self.success - nearest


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
