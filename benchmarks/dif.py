"""How often items with marks are flagged for DIF, with and without skills, when only one step differs.

Students have three continuous abilities, and answer by the generalised partial credit model: ten items each
have one, two and three steps. The second group is equal, or a standard deviation weaker. In it, the top mark
of one item is 1.2 logits harder to earn from the mark below. Each rate is followed by its standard error.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit, softmax

from benchmarks.groups import Tally, rate
from benchmarks.harness import Measurement
from benchmarks.students import ENTRIES, QMATRIX, Paper
from cdm_engine import fit_2pl, fit_posterior, pool
from cdm_engine.arrays import FloatArray
from cdm_engine.data.survey import Sample
from cdm_engine.groups import item_dif

STEPS = np.repeat([1, 2, 3], 10)
HARDER = 1.2
SIZES = {300: 40, 2000: 20}  # students a group, and repeats


def marks(students: int, seed: int, gap: float = 0, harder: ArrayLike = 0) -> FloatArray:
    """`harder` is in logits, for each item's top step. Who loses the top mark gets the one below."""
    rng, items = np.random.default_rng(seed), np.random.default_rng(0)
    abilities = Paper("continuous").abilities(students, gap, rng) @ (ENTRIES.T / ENTRIES.sum(axis=1))
    slopes, places = items.uniform(0.7, 1.5, (len(STEPS), 1)), items.normal(0, 0.7, (len(STEPS), 3))
    logs = np.cumsum(slopes * (abilities[..., None] - np.sort(places)), axis=2)
    logs = np.where(np.arange(4) <= STEPS[:, None], np.pad(logs, ((0, 0), (0, 0), (1, 0))), -np.inf)
    chances = softmax(logs, axis=2)
    earned = (chances.cumsum(axis=2) < rng.random((students, len(STEPS), 1))).sum(axis=2)
    below, top = (chances[:, np.arange(len(STEPS)), STEPS - lower] for lower in (1, 0))
    before = top / (top + below)
    is_lost = (earned == STEPS) & (rng.random(top.shape) * before > expit(logit(before) - harder))
    return np.asarray(earned - is_lost, dtype=float)


def measure(seed: int = 9500) -> Iterator[Measurement]:
    for size, repeats in SIZES.items():
        tally: Tally = defaultdict(list)
        for repeat, gap in product(range(repeats), (0, -1)):
            is_moved, own = np.arange(len(STEPS)) == 10 + repeat % 20, seed + 4 * repeat - 2 * gap
            answers = np.vstack([marks(size, own), marks(size, own + 1, gap, HARDER * is_moved)])
            patterns = pool(answers, items=QMATRIX.items)
            groups = [Sample(rows, np.ones(size)) for rows in np.split(patterns.index, 2)]
            ability, skills = fit_2pl(patterns), fit_posterior(patterns, QMATRIX, draws=1)
            for method, model in {"at equal totals": None, "at equal skills": skills}.items():
                [found] = item_dif(patterns, groups, ability, model)
                flags = np.array([each.has_dif for each in found])
                tally[f"{method}: clean items flagged"].append((flags[~is_moved].sum(), len(flags) - 1))
                tally[f"{method}: exams with a false flag"].append((int(flags[~is_moved].any()), 1))
                tally[f"{method}: moved steps found"].append((flags[is_moved].sum(), 1))
        yield from (rate(f"{size:,} a group, {what}", each) for what, each in tally.items())
