"""The moves between states, in K² terms instead of 4^K, and the terms of their prior.

    log P(s' | s) = Σ_k s'_k η_k(s) + Σ_k<l c_kl (s'_k - ½)(s'_l - ½) - log Z(s), over the permitted s';
    η_k(s) = a_k + Σ_l b_kl (s_l - ½), with one a and b for gaining k and another for keeping it.

Each pair of sittings has its own a, and its own mean of the b and of the c. The prior is the same for every
order of the attributes, so it favours no pathway. Its scales were set by judgement, and not tuned.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.model.prior import Term, design_of, times

USUAL_GAIN, USUAL_KEEPING = -1.5, 2.0  # logits of 18% and 88%
LOWEST_LOGARITHM = -20  # of a move, relative to the likeliest from its state


class TransitionModel:
    def __init__(self, states: BoolArray, intervals: int) -> None:
        k, held = states.shape[1], states.T.astype(float)
        first, second = np.triu_indices(k, 1)
        self._held, self._pairs = held, (held[first] - 0.5) * (held[second] - 0.5)
        others = np.where(np.eye(k, dtype=bool)[:, :, None], 1, held - 0.5)  # a stands where b_kk would
        # (attributes, 2 x attributes, states): what multiplies each a and b
        self._before = np.hstack([others * (1 - held)[:, None], others * held[:, None]])
        target, is_kept, source = (np.pad(each.ravel(), (0, len(first))) for each in np.indices((k, 2, k)))
        is_pair = np.arange(len(target)) >= 2 * k * k
        is_a, is_b = ~is_pair & (target == source), target != source
        own, each_interval = np.eye(len(target)), sparse.eye_array(intervals)
        kinds = [np.column_stack([part & (is_kept == 0), part & (is_kept == 1)]) for part in (is_a, is_b)]
        means = np.column_stack([kinds[1], is_pair]) / max(k - 1, 1)

        def throughout(design: FloatArray) -> sparse.sparray:
            return sparse.kron(np.ones((intervals, 1)), sparse.csr_array(design, dtype=float))

        def by_interval(design: FloatArray) -> sparse.sparray:
            return sparse.kron(each_interval, sparse.csr_array(design, dtype=float))

        self.terms = [
            Term(throughout(kinds[0]), 1.5),
            Term(by_interval(kinds[0]), 1.0),
            Term(throughout(own[:, is_a]), 0.6, is_pooled=True),
            Term(by_interval(own[:, is_a]), 0.4, is_pooled=True),
            Term(throughout(means), 1.5),
            Term(by_interval(means), 0.7),
            Term(throughout(own[:, is_b]), 0.6, is_pooled=True),
            Term(throughout(own[:, is_pair]), 0.6, is_pooled=True),
        ]
        self._design = design_of(self.terms)
        self._transposed = self._design.T.tocsr()
        self._centre = kinds[0] @ np.array([USUAL_GAIN, USUAL_KEEPING])

    def at(self, u: FloatArray) -> FloatArray:
        """(intervals, states, states)"""
        k = len(self._held)
        predictors = self._centre + (self._design @ u).reshape(-1, len(self._centre))
        eta = np.einsum("tkj,kjs->tsk", predictors[:, : 2 * k * k].reshape(-1, k, 2 * k), self._before)
        logarithms = eta @ self._held + (predictors[:, 2 * k * k :] @ self._pairs)[:, None]
        moves = np.exp(np.maximum(logarithms - logarithms.max(axis=2, keepdims=True), LOWEST_LOGARITHM))
        return np.asarray(moves / moves.sum(axis=2, keepdims=True))

    def scores(
        self, moves: FloatArray, posteriors: Sequence[FloatArray], holding_next: Sequence[FloatArray]
    ) -> FloatArray:
        """(students, coefficients): each statistic's posterior mean, less what the model expects of it."""
        statistics = []
        for t, (matrix, holding) in enumerate(zip(moves, holding_next, strict=True)):
            surplus = holding - (self._held @ matrix.T)[:, :, None] * posteriors[t]
            statistics += [
                *(self._before @ surplus),
                self._pairs @ posteriors[t + 1] - self._pairs @ matrix.T @ posteriors[t],
            ]
        return times(self._transposed, np.vstack(statistics).T)
