"""Simulated exams for the benchmark of diagnoses. None is drawn from the fit's own prior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtr, ndtri
from scipy.stats import norm

from benchmarks.harness import SHARED, Measurement, truth
from cdm_engine import Categories, QMatrix, Truth
from cdm_engine.data.states import all_states

KINDS = ("all-of", "any-of", "additive", "irregular")
NODES = np.linspace(-4, 4, 41)


@dataclass(frozen=True)
class Design:
    """Each cohort sits a new exam of this kind, unless `items` names a folder of ../shared/data."""

    students: int
    cohorts: int
    items: str  # one of KINDS, or "mixed"
    attributes: int = 0
    structure: str = ""  # independent, correlated, chained or scattered
    top_mark: int = 1
    ability: float = 0.0  # the standard deviation of a continuous ability that adds to every logit

    def __str__(self) -> str:
        exam = (
            f"{self.attributes} {self.structure} attributes, {self.items} items"
            if self.attributes
            else self.items
        )
        extras = [f"marks to {self.top_mark}"] * (self.top_mark > 1) + ["an ability besides"] * (
            self.ability > 0
        )
        return ", ".join([f"{self.cohorts} × {self.students:,} students", exam, *extras])

    def truth(self, rng: np.random.Generator) -> Truth:
        if not self.attributes:
            return truth(self.items)
        q, states = random_qmatrix(self.attributes, rng), all_states(self.attributes)
        categories = {item: Categories.up_to(1 + n % self.top_mark) for n, item in enumerate(q.items)}
        kinds = KINDS if self.items == "mixed" else [self.items]
        success = np.array([_step(states[:, row], rng.choice(kinds), rng) for row in q.step_rows(categories)])
        drawn = Truth(q, states, _shares(states, self.structure, rng), success, categories)
        return _with_ability(drawn, self.ability) if self.ability else drawn


def random_qmatrix(attributes: int, rng: np.random.Generator) -> QMatrix:
    """Two items for each attribute alone, and as many again, or nine, on two or three attributes."""
    several = [rng.permutation(attributes) < 2 + (n % 3 == 2) for n in range(max(9, 2 * attributes))]
    return QMatrix.of(np.vstack([np.eye(attributes), np.eye(attributes), several]))


def runs(items: Sequence[str], size: int) -> dict[str, str]:
    """Passages of so many neighbouring items, by item; or none, for a size of 0."""
    return {item: f"passage{n // size}" for n, item in enumerate(items) if size}


def _step(held: np.ndarray, kind: str, rng: np.random.Generator) -> np.ndarray:
    """Guesses and slips are uniform on 0.05 to 0.3. An irregular item is any monotone one."""
    weights = rng.uniform(0.3, 1, held.shape[1])
    height = {
        "all-of": held.all(axis=1),
        "any-of": held.any(axis=1),
        "additive": held @ weights / weights.sum(),
    }.get(kind)
    if height is None:
        groups = all_states(held.shape[1])
        own = np.r_[0, rng.random(len(groups) - 2) ** 2, 1]
        height = ((~held @ groups.T == 0) * own).max(axis=1)
    guess, slip = rng.uniform(0.05, 0.3, 2)
    return guess + (1 - slip - guess) * height


def _shares(states: np.ndarray, structure: str, rng: np.random.Generator) -> np.ndarray:
    mastery = rng.uniform(0.2, 0.8, states.shape[1])
    if structure == "chained":  # everyone is on one path
        is_on_path = (np.diff(states.astype(int)) <= 0).all(axis=1)
        shares = is_on_path * rng.gamma(4, size=len(states))
    elif structure == "scattered":  # a few common states, with no pattern
        shares = rng.gamma(12 / len(states), size=len(states)) + 1e-12
    else:  # thresholds on normal traits
        loadings = rng.uniform(0.65, 0.92, len(mastery)) * (structure == "correlated")
        chances = ndtr((ndtri(mastery) + np.outer(NODES, loadings)) / np.sqrt(1 - loadings**2)).clip(
            1e-12, 1 - 1e-12
        )
        shares = np.exp(states @ np.log(chances).T + ~states @ np.log1p(-chances).T) @ norm.pdf(NODES)
    return shares / shares.sum()


def _with_ability(drawn: Truth, deviation: float) -> Truth:
    """Each state comes once for each of seven abilities."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(7)
    return replace(
        drawn,
        states=np.tile(drawn.states, (len(nodes), 1)),
        shares=np.kron(weights / weights.sum(), drawn.shares),
        success=np.hstack([expit(logit(drawn.success) + deviation * node) for node in nodes]),
    )


class Exam(NamedTuple):
    responses: np.ndarray
    qmatrix: QMatrix


def without_skills(students: int, slope: float, rng: np.random.Generator) -> Exam:
    """One skewed ability, with guessing, under a meaningless Q-matrix. A slope of 0 gives pure noise."""
    q = random_qmatrix(5, rng)
    ability = (rng.gamma(6, size=(students, 1)) - 6) / np.sqrt(6)
    slopes, intercepts = slope * rng.uniform(0.6, 1.4, len(q.items)), rng.normal(size=len(q.items))
    chances = 0.15 + 0.85 * expit(ability * slopes + intercepts)
    return Exam(rng.random(chances.shape) < chances, q)


def real_exam(name: str) -> Exam:
    """One of ../shared/data, with its first Q-matrix."""
    folder = SHARED / "data" / name
    q = QMatrix.of(pl.read_csv(min(folder.glob("qmatrix*.csv")), schema_overrides={"item": pl.String}))
    [file], key = folder.glob("responses.*"), folder / "key.csv"
    answers = pl.read_parquet(file) if file.suffix == ".parquet" else pl.read_csv(file, infer_schema=False)
    if key.exists():
        answers = answers.select(pl.col(item) == right for item, right in pl.read_csv(key).rows())
    return Exam(answers.select(q.items).cast(pl.Float64).to_numpy(), q)


def judged(work: str, figure: str, is_met: bool) -> Measurement:
    return Measurement(work, result=f"{'met' if is_met else 'MISSED'}: {figure}")
