"""One diagnostic model that holds two cohorts, whose papers and attributes may differ."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.categories import Categories
from cdm_engine.cohorts import cohort_categories
from cdm_engine.estimation.problem import Problem
from cdm_engine.inference.invariance import Invariance
from cdm_engine.inference.precision import Precision
from cdm_engine.inference.survey import Sampling
from cdm_engine.inference.tangents import Tangents
from cdm_engine.irt import Fit2PL
from cdm_engine.models import Model
from cdm_engine.pathways.routes import find_states
from cdm_engine.patterns import Patterns
from cdm_engine.qmatrix import QMatrix
from cdm_engine.results import Fit
from cdm_engine.steps import ItemSteps

# Log-likelihood gained in ten steps, against 1.92 to the end of a 95% interval. Finer if steps are cheap.
TOLERANCES = (0.01, 0.2)
COSTLY_STEP = 4e7  # rows x states
MAX_STEPS = 2000


@dataclass(frozen=True, eq=False)
class Calibration:
    """One cohort, as it was analysed alone."""

    patterns: Patterns
    fit: Fit  # monotone
    abilities: Fit2PL
    mastery_range: FloatArray  # (2, attributes): the ends of its profile-likelihood intervals
    sampling: Sampling | None = None

    def required(self, item: str) -> list[set[str]]:
        """Per step."""
        rows = self.fit.required[self.fit.item_steps.spans[item]]
        return [set(compress(self.fit.qmatrix.attributes, row)) for row in rows]


@dataclass(frozen=True, eq=False)
class Pair:
    """Items are named by their row among both papers, and a tied anchor by its row in the first."""

    before: Calibration
    after: Calibration
    anchors: Mapping[str, str]  # the earlier name, by the later

    @cached_property
    def attributes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.after.fit.qmatrix.attributes + self.before.fit.qmatrix.attributes))

    @cached_property
    def states(self) -> BoolArray:
        """Those of either cohort. An attribute that its paper lacks counts as not held."""
        return np.unique(np.vstack([self._widened(each, each.fit.states) for each in self.cohorts]), axis=0)

    @property
    def cohorts(self) -> tuple[Calibration, Calibration]:
        return self.before, self.after

    @cached_property
    def rows(self) -> list[tuple[int, int]]:
        """Each anchor's place in the two cohorts' answers."""
        ours, theirs = self.before.patterns.items, self.after.patterns.items
        return [(ours.index(earlier), theirs.index(later)) for later, earlier in self.anchors.items()]

    def renamed(self, is_tied: BoolArray) -> list[Patterns]:
        count = len(self.before.patterns.items)
        tied = {b: a for (a, b), tie in zip(self.rows, is_tied, strict=True) if tie}
        later = (str(tied.get(row, count + row)) for row in range(len(self.after.patterns.items)))
        names = tuple(map(str, range(count))), tuple(later)
        return [_renamed(each.patterns, own) for each, own in zip(self.cohorts, names, strict=True)]

    def fit(self, is_tied: BoolArray) -> tuple[Fit, Invariance]:
        """Starts from the cohorts' own fits."""
        patterns = self.renamed(is_tied)
        steps = ItemSteps.of(cohort_categories(patterns))
        rows = np.concatenate([steps.rows(each.items) for each in patterns])  # of both papers' steps
        kept = np.unique(rows, return_index=True)[1]
        required, models, success = self._steps()
        names, numbers = zip(*steps.labels, strict=True)
        q = QMatrix.of_steps(names, numbers, self.attributes, required[kept])
        is_alike = self.before.fit.structure == self.after.fit.structure and all(
            len(each.fit.states) == len(self.states) for each in self.cohorts
        )
        structure = self.after.fit.structure if is_alike else "free"
        problem = Problem(patterns, q, tuple(models[row] for row in kept), self.states, True, structure, {})
        start = np.array([success[rows == row].mean(axis=0) for row in range(len(steps))]), self._shares()
        work = sum(len(each.weights) for each in patterns) * len(self.states)
        descent = problem.descend(start, None, tolerance=float(np.interp(work, (0, COSTLY_STEP), TOLERANCES)))
        descent.advance(MAX_STEPS)
        fit = problem.result(descent, descent.steps)
        first, second = (
            Precision.of(own.patterns, Tangents.of(fit.cohort(n), patterns[n].items), own.sampling)
            for n, own in enumerate(self.cohorts)
        )
        return fit, Invariance(first, second, self.rows)

    def _steps(self) -> tuple[BoolArray, list[Model], FloatArray]:
        """Both papers' Q rows, models and success. An anchor's step with two different models gets G-DINA."""
        required, models, success = [], [], []
        for each in self.cohorts:
            rows = each.fit.item_steps.rows(each.patterns.items)
            required.append(self._widened(each, each.fit.required[rows]))
            models += [each.fit.models[row] for row in rows]
            success.append(each.fit.success[rows][:, self._nearest(each)])
        ours = self.before.patterns.item_steps.rows(self.anchors.values())
        for a, b in zip(ours, self.after.patterns.item_steps.rows(self.anchors), strict=True):
            if models[a] != models[b + len(required[0])]:
                models[a] = models[b + len(required[0])] = "GDINA"
        return np.vstack(required), models, np.vstack(success)

    def _shares(self) -> FloatArray:
        shares = np.zeros((2, len(self.states)))
        for row, each in zip(shares, self.cohorts, strict=True):
            row[find_states(self._widened(each, each.fit.states), self.states)] = each.fit.shares
        return shares

    def _columns(self, cohort: Calibration) -> list[int]:
        return [self.attributes.index(name) for name in cohort.fit.qmatrix.attributes]

    def _widened(self, cohort: Calibration, rows: BoolArray) -> BoolArray:
        wide = np.zeros((len(rows), len(self.attributes)), dtype=bool)
        wide[:, self._columns(cohort)] = rows
        return wide

    def _nearest(self, cohort: Calibration) -> np.typing.NDArray[np.intp]:
        """The cohort's own state that is most like each of `states`."""
        wanted = self.states[:, self._columns(cohort)]
        found = find_states(wanted, cohort.fit.states).astype(np.intp)
        for row in np.flatnonzero(found < 0):
            found[row] = (cohort.fit.states != wanted[row]).sum(axis=1).argmin()
        return found


def _renamed(patterns: Patterns, items: tuple[str, ...]) -> Patterns:
    """In category numbers, since an anchor's marks may be worth more in one year."""
    counts = zip(items, patterns.item_steps.counts.tolist(), strict=True)
    return replace(
        patterns, items=items, categories={item: Categories.up_to(count) for item, count in counts}
    )
