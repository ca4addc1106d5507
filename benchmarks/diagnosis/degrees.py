"""Simulated students who hold skills by degrees, and do not follow the graded model.

Their items are those of multidimensional item response theory (Reckase, 2009). An additive item has one
logistic curve in a weighted sum of its skills, and an all-of item the product of a curve for each skill.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit, logit

from benchmarks.diagnosis.designs import random_qmatrix, runs
from cdm_engine import Categories, QMatrix
from cdm_engine.data.steps import ItemSteps

POPULATION = 200_000  # students, who fix a share to about 0.001


@dataclass(frozen=True)
class GradedDesign:
    """Each cohort sits a new exam of this kind."""

    students: int
    cohorts: int
    skills: int
    correlation: float
    items: str = "additive"  # or "all-of"
    guess: float = 0.0  # 0 for a 2PL
    shape: str = "normal"  # or "skewed", or "two-humped"
    top_mark: int = 1
    given: float = 1.0  # the share of the items in a student's booklet
    alone: int = 4  # items on each skill alone
    passage: int = 0  # items in each, which are neighbours
    effect: float = 0.0  # of a passage, in logits

    def __str__(self) -> str:
        items = f"{self.items} {'3PL' if self.guess else '2PL'}"
        exam = f"{self.skills} {self.shape} skills at {self.correlation}, {items}"
        extras = [f"marks to {self.top_mark}"] * (self.top_mark > 1) + ["booklets"] * (self.given < 1)
        extras += [f"passages of {self.passage} at {self.effect}"] * (self.passage > 0)
        return ", ".join([f"{self.cohorts} × {self.students:,} students", exam, *extras])

    def exam(self, rng: np.random.Generator) -> "GradedExam":
        base = random_qmatrix(self.skills, rng).entries
        more = np.tile(np.eye(self.skills, dtype=bool), (self.alone - 2, 1))
        q = QMatrix.of(rng.permutation(np.vstack([base, more])))
        categories = {item: Categories.up_to(1 + n % self.top_mark) for n, item in enumerate(q.items)}
        required = q.step_rows(categories)
        needed = required.sum(axis=1, keepdims=True)
        slopes = rng.uniform(0.9, 2.3, required.shape) * required
        if self.items == "additive":
            slopes, easiness = slopes / needed**0.7, rng.normal(0, 1, needed.shape)
        else:
            easiness = rng.normal(0, 0.9, required.shape) + 1.3 * np.log(needed)
        guesses = self.guess * rng.uniform(0.5, 1.5, len(required))
        loadings = np.sqrt(self.correlation) + min(0.1, (1 - self.correlation) / 4) * rng.uniform(
            -1, 1, self.skills
        )
        return GradedExam(self, q, ItemSteps.of(categories), slopes, easiness, guesses, loadings)


class GradedExam(NamedTuple):
    design: GradedDesign
    qmatrix: QMatrix
    steps: ItemSteps
    slopes: np.ndarray  # (steps, skills)
    easiness: np.ndarray  # (steps, 1), or (steps, skills) of all-of items
    guesses: np.ndarray
    loadings: np.ndarray  # (skills,) on a general ability

    @property
    def passages(self) -> dict[str, str]:
        return runs(self.qmatrix.items, self.design.passage)

    def abilities(self, students: int, rng: np.random.Generator) -> np.ndarray:
        """(students, skills), with mean 0 and variance 1."""
        factors = rng.standard_normal((students, 1 + len(self.loadings)))
        if self.design.shape == "skewed":
            factors = (rng.gamma(3, size=factors.shape) - 3) / np.sqrt(3)
        elif self.design.shape == "two-humped":
            factors[:, 0] = 0.85 * rng.choice([-1, 1], students) + np.sqrt(1 - 0.85**2) * factors[:, 0]
        return factors[:, :1] * self.loadings + factors[:, 1:] * np.sqrt(1 - self.loadings**2)

    def cuts(self, shares: np.ndarray) -> np.ndarray:
        """(skills,) that leave these shares of the population above them."""
        return np.quantile(self._population(), 1 - shares, axis=0).diagonal()

    def shares_above(self, cuts: np.ndarray) -> np.ndarray:
        return (self._population() > cuts).mean(axis=0)

    def _population(self) -> np.ndarray:
        return self.abilities(POPULATION, np.random.default_rng(0))

    def sit(self, abilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(students, items) marks. A booklet is one of six runs of items, which overlap."""
        if self.design.items == "additive":
            known = expit(abilities @ self.slopes.T + self.easiness.T)
        else:
            known = np.ones((len(abilities), len(self.slopes)))
            for ability, slopes, easiness in zip(abilities.T, self.slopes.T, self.easiness.T, strict=True):
                known[:, slopes > 0] *= expit(ability[:, None] * slopes[slopes > 0] + easiness[slopes > 0])
        if size := self.design.passage:
            effects = self.design.effect * rng.standard_normal((len(known), len(self.steps.items)))
            known = expit(logit(known) + effects[:, self.steps.owners // size])
        marks = self.steps.answers(rng.random(known.shape) < self.guesses + (1 - self.guesses) * known)
        places = np.arange(marks.shape[1]) / marks.shape[1] + rng.integers(6, size=(len(marks), 1)) / 6
        return np.where(places % 1 < self.design.given, marks, np.float32("nan"))

    def write(self, marks: np.ndarray, folder: Path) -> tuple[Path, Path]:
        """The files of these responses and of the Q-matrix."""
        q, files = self.qmatrix, (folder / "responses.csv", folder / "qmatrix.csv")
        items = pl.Series("item", [f"item{number:02}" for number in range(len(q.items))])
        ids = pl.Series("student_id", [f"sim-{number:07}" for number in range(len(marks))])
        scores = pl.DataFrame(marks, items.to_list(), orient="row", nan_to_null=True).cast(pl.Int8)
        scores.insert_column(0, ids).write_csv(files[0])
        entries = pl.DataFrame(q.entries.astype(int), list(q.attributes), orient="row")
        entries.insert_column(0, items).write_csv(files[1])
        return files
