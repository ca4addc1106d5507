"""The error that anchors bring by moving a little between sittings, too little for any to be flagged.

Each time that an anchor is asked, its log odds have a normal shift with the variance τ². The shifts' scores g
then have the covariance V + τ² V², where V is their information less what the model's coefficients take up.
So Σ g² / d, with d each one's whole information, gives τ² by the method of moments, as in DerSimonian and
Laird (1986). No test of significance comes first: one would miss moves that double a change's error.
Few anchors show τ² only roughly, so g is first stretched by the quantile of Student's t over the normal one.

The screening for drift cuts off the largest shifts, so the rest look closer than they are. As in the error of
a trimmed mean (Tukey and McLaughlin, 1963), each anchor that was left out counts as the furthest one kept.
"""

import numpy as np
from scipy.special import stdtrit

from cdm_engine.arrays import FloatArray
from cdm_engine.data.coding import MISSING
from cdm_engine.data.survey import Z
from cdm_engine.transitions.ability_model import NODES, AbilityLikelihood
from cdm_engine.transitions.recursion import Smoothed, map_smoothed, simulated_information


def linking_covariance(
    likelihood: AbilityLikelihood,
    mode: FloatArray,
    scales: FloatArray,
    drifted: int,
    simulated: int,
    rng: np.random.Generator,
) -> FloatArray:
    """(sittings, sittings): what the shifts add to the covariance of the means. `scales` are the prior's."""
    panel, model, in_model = likelihood.panel, likelihood.model(mode), likelihood.scorer(mode)
    firsts = [paper.rows[paper.item_steps.firsts] for paper in panel.papers]
    is_asked = [(paper.answers != MISSING).any(axis=0) for paper in panel.papers]
    times = sum(np.bincount(*each, len(panel.required)) for each in zip(firsts, is_asked, strict=True))
    is_anchor = [own & (np.take(times, rows) > 1) for rows, own in zip(firsts, is_asked, strict=True)]

    def in_shifts(found: Smoothed) -> FloatArray:
        scores = []
        for t, steps in enumerate(paper.item_steps for paper in panel.papers):
            by_step = found.item_scores(t, np.arange(len(steps)), np.ones((len(steps), len(NODES))))
            scores.append(steps.per_item(by_step)[is_anchor[t]])
        return np.vstack(scores).T

    def in_both(found: Smoothed) -> FloatArray:
        return np.hstack([in_model(found) * scales, in_shifts(found)])

    size, information = len(scales), simulated_information(in_both, panel, model, simulated, rng)
    moves = np.linalg.solve(information[:size, :size] + np.eye(size), information[:size, size:])
    whole = information.diagonal()[size:] + 1  # an anchor that all pass has none
    left = information[size:, size:] - information[size:, :size] @ moves
    totals = sum(map_smoothed(lambda found: found.batch.weights @ in_shifts(found), panel, model))
    df = max(len(whole) - np.count_nonzero(times > 1) - (len(panel.papers) - 1), 1)
    excess = (totals * panel.effective_students / len(panel) * stdtrit(df, 0.975) / Z) ** 2 - left.diagonal()
    winsorised = np.sum(excess / whole) + 2 * drifted * np.max(excess / whole)  # each was asked twice
    variance = max(winsorised / np.sum(left**2 / whole), 0)
    in_means = likelihood.means @ (scales[:, None] * moves)[likelihood.n_held :]
    return np.asarray(variance * in_means @ in_means.T)
