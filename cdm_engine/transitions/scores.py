"""What a sitting's own graded model says of each student's skills, in a form that sittings can be joined by.

The skills z are standardised, so among those who sat they are N(0, R). A student's scores m are the
posterior mean of z. If the cohort's scores have the covariance S, their regression on z is S R⁻¹, and what
is left is chance, which no other sitting shares.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, crossed
from cdm_engine.inference.graded_posterior import GradedPosterior
from cdm_engine.transitions.panel import MISSED, Sitting


@dataclass(frozen=True, eq=False)
class Scores:
    """The skills are the panel's. One that the paper lacks is unrelated to the others, with scores of 0."""

    posterior: GradedPosterior
    sitting: Sitting
    rows: IntArray  # (students,) each one's pooled row, or MISSED
    placing: FloatArray  # (the paper's skills, skills): from standardised skills to the model's
    centre: FloatArray  # (the paper's skills,) on the model's scale
    by_row: FloatArray  # (pooled rows, skills): m
    correlations: FloatArray  # R
    covariance: FloatArray  # S

    @classmethod
    def of(cls, sitting: Sitting, posterior: GradedPosterior) -> Self:
        patterns, names = sitting.patterns, np.array(posterior.fit.qmatrix.attributes)
        is_same = names[:, None] == np.array(sitting.qmatrix.attributes)
        prior = np.mean([each.covariance for each in posterior.graded.parameters], axis=0)
        deviations = np.sqrt(prior.diagonal())[:, None]
        scores = posterior.skill_moments(patterns, range(len(names)))[0]
        weights, standardising = patterns.weights / patterns.weights.sum(), is_same / deviations
        by_row = (scores - (centre := weights @ scores)) @ standardising
        correlations = standardising.T @ prior @ standardising + np.diag(~is_same.any(axis=0))
        taken = np.arange(len(patterns.index)) if sitting.rows is None else sitting.rows
        rows = np.where(taken == MISSED, MISSED, patterns.index[taken].astype(int))
        covariance = crossed(by_row, weights, by_row)
        return cls(posterior, sitting, rows, is_same * deviations, centre, by_row, correlations, covariance)

    @property
    def is_asked(self) -> BoolArray:
        """(skills,) by the paper."""
        return np.asarray(self.placing.any(axis=0))

    def of_students(self, students: IntArray) -> FloatArray:
        """(students, skills), with 0 for those who missed the sitting."""
        rows = self.rows[students]
        return np.asarray(self.by_row[rows] * (rows != MISSED)[:, None])

    def information(self, students: IntArray) -> NDArray[np.float64]:
        """(students, skills, skills): Fisher's, in the steps that each reached, at their own scores.

        What a passage's effect could explain as well is taken off, by Sherman and Morrison's formula.
        """
        patterns, graded, rows = self.sitting.patterns, self.posterior.graded, self.rows[students]
        skills = (self.centre + self.by_row[rows] @ self.placing.T).T.astype(np.float32)
        success, derivatives = graded.items.curves(graded.items.split(graded.vectors.mean(axis=0)), skills)
        slopes = np.zeros((len(rows), *graded.items.required.shape))
        slopes[:, graded.items.required] = derivatives().in_skills.T
        is_reached = (patterns.item_steps.outcomes(patterns.answers[rows]) >= 0) & (rows != MISSED)[:, None]
        variances, slopes = (success * (1 - success)).T, slopes @ self.placing * is_reached[..., None]
        numbers, effects = graded.passages.on(patterns.items).of_steps(patterns.item_steps)
        members = (np.unique(numbers)[:, None] == numbers) * effects  # (passages, steps)
        shared = members @ slopes / np.sqrt(1 + (variances * is_reached) @ members.T**2)[..., None]
        return np.asarray(slopes.mT @ (slopes / variances[..., None]) - shared.mT @ shared)
