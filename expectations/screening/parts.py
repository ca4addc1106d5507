"""Files, sheets, booklets, versions and groups that score at chance where like students elsewhere do not."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtri, rel_entr, softmax

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, ratio
from expectations.screening.scripts import LEVEL, SHORTEST_TEST, Scripts

FEWEST_STUDENTS = 10
SAMPLE = 100_000  # students per column; but of every part, at least
FEWEST_SAMPLED = 60
GUESS = 0.25  # the chance level where no key shows the options
NEAR = 0.08  # above chance
FAR = 0.2  # above a part, on an item
FAR_ON_PAPER = 0.15
WAVER = 0.04  # the standard deviation of a part's own strength on an item, in a clean cohort
MISFIT = 0.1  # root mean square gap between a weak part and like students
BANDS = 21  # of the score
TILTS = np.linspace(-40, 40, 321)
MOST_JUDGED = 200  # parts per column, the most suspect first


@dataclass(frozen=True, eq=False)
class Tally:
    """Answers, and the shares of the top mark that they earned. The last axis is the items."""

    answers: FloatArray
    earned: FloatArray

    @classmethod
    def of(cls, shares: Any, group: IntArray, size: int) -> "Tally":
        answers = [np.bincount(group, ~np.isnan(row), size) for row in shares]
        return cls(np.array(answers).T, np.array([np.bincount(group, np.fmax(row, 0), size) for row in shares]).T)

    @property
    def facility(self) -> FloatArray:
        return ratio(self.earned, self.answers)

    def __getitem__(self, index: Any) -> "Tally":
        return Tally(self.answers[index], self.earned[index])

    def __sub__(self, other: "Tally") -> "Tally":
        return Tally(self.answers - other.answers, self.earned - other.earned)

    def total(self) -> "Tally":
        return Tally(self.answers.sum(axis=0), self.earned.sum(axis=0))


def part_profile(scripts: Scripts, columns: Mapping[str, pl.Series], is_kept: BoolArray) -> Iterator[dict[str, Any]]:
    """A row for each column that divides the cohort, and one for each part of it that is at fault."""
    divided = {name: labels for name, labels in columns.items() if labels.n_unique() > 1}
    told = np.zeros(len(is_kept), bool)
    for name, labels in divided.items() if len(scripts.items) >= SHORTEST_TEST else ():
        names = labels.unique().sort()
        part = labels.replace_strict(names, range(len(names)), return_dtype=pl.Int32).to_numpy()
        column = _Column(scripts, part, is_kept, len(divided))
        yield {"column": name, "parts": len(names)}
        for place, figures in column.faults():
            students = np.flatnonzero(part == place)
            if told[students].mean() < 0.9:  # or another column has shown the same students
                told[students] = True
                place_figures = {"students": len(students), "rows": scripts.rows(students)}
                yield {"column": name, "part": names[place] or "", **place_figures, **figures}


class _Column:
    def __init__(self, scripts: Scripts, part: IntArray, is_kept: BoolArray, columns: int) -> None:
        sizes = np.bincount(part)
        rates = np.minimum(1, max(FEWEST_SAMPLED, SAMPLE / len(sizes)) / sizes).astype(np.float32)
        students = np.flatnonzero(scripts.drawn(rates[part]) & is_kept & (sizes >= 1)[part])
        self.scripts, self.part, self.shares = scripts, part[students], scripts.shares(students)
        self.sizes, self.tally = np.bincount(self.part, minlength=len(sizes)), Tally.of(self.shares, self.part, len(sizes))
        self.chance = np.array([1 / (scripts.options.get(item) or 1 / GUESS) for item in scripts.items])
        self.level = LEVEL / columns / len(sizes)
        answers = self.tally.answers.sum(axis=1)
        self.scores = ratio(self.tally.earned.sum(axis=1), answers)
        self.is_low = self.scores <= ratio(self.tally.answers @ self.chance, answers) + NEAR

    def faults(self) -> Iterator[tuple[int, dict[str, Any]]]:
        sound = self.tally[~self.is_low].total()
        if not sound.answers.any():
            return
        surprise = np.array([self._surprise(self.tally[p], self._elsewhere(p, sound)) for p in range(len(self.sizes))])
        is_suspect = (self.sizes >= FEWEST_STUDENTS) & (self.is_low | (surprise.max(axis=1) > self._limit))
        suspects = sorted(np.flatnonzero(is_suspect), key=lambda place: -surprise[place].max())[:MOST_JUDGED]
        if not suspects:
            return
        band = self._bands()
        is_sound = ~self.is_low[self.part]
        bands = Tally.of(self.shares[:, is_sound], band[is_sound], BANDS)
        for place in sorted(suspects):
            own = self.part == place
            others = bands if self.is_low[place] else bands - Tally.of(self.shares[:, own], band[own], BANDS)
            if figures := self._on_paper(place, others) or self._on_items(self.tally[place], others):
                yield int(place), figures

    @property
    def _limit(self) -> float:
        """Chernoff's bound overstates a binomial tail about tenfold."""
        return float(np.log(len(self.chance) / (10 * self.level)))

    def _elsewhere(self, place: int, sound: Tally) -> Tally:
        return sound if self.is_low[place] else sound - self.tally[place]

    def _surprise(self, own: Tally, others: Tally, like: FloatArray | None = None) -> FloatArray:
        """(items,) minus the log of Chernoff's bound on scoring so low, where that is at chance and far below."""
        score, like = own.facility, (others.facility if like is None else like).clip(0.01, 0.99)
        with np.errstate(all="ignore"):
            size = 1 / (1 / own.answers + 1 / others.answers + WAVER**2 / (like * (1 - like)))
            is_low = (score <= self.chance + NEAR) & (like - score >= FAR)
            return np.where(is_low, size * _divergence(score, like), 0)

    def _bands(self) -> IntArray:
        """By each student's mean share, less that of the items, so that booklets compare."""
        facility = np.nan_to_num(self.tally.total().facility)
        total, answered = np.zeros((2, len(self.part)), np.float32)
        for row, mean in zip(self.shares, facility.tolist(), strict=True):
            total += np.nan_to_num(row - mean)
            answered += ~np.isnan(row)
        return ((total / np.maximum(answered, 1) + facility.mean()).clip(0, 1) * (BANDS - 1)).round().astype(int)

    def _on_paper(self, place: int, others: Tally) -> dict[str, Any] | None:
        own, elsewhere = self.tally[place], others.total()
        is_shared = (own.answers > 0) & (elsewhere.answers > 0)
        is_given = is_shared if is_shared.sum() >= SHORTEST_TEST else np.ones_like(is_shared)
        score, usual = self.scores[place], float(elsewhere[is_given].total().facility)
        if not self.is_low[place] or not usual - score > max(FAR_ON_PAPER, self._chance_gap(place)):
            return None
        if self._is_weak(place, is_shared, _like(own, others, is_shared)):
            return None
        return {"score": float(score), "elsewhere": usual, "is_at_chance": True}

    def _chance_gap(self, place: int) -> float:
        """How far below the others a part may fall by the luck of its students."""
        own = self.shares[:, :: 1 + len(self.part) // 5_000]
        means = np.nansum(own, axis=0) / np.maximum((~np.isnan(own)).sum(axis=0), 1)
        others = self.sizes[~self.is_low].sum()
        return float(-ndtri(self.level) * means.std() * np.sqrt(1 / self.sizes[place] + 1 / others))

    def _is_weak(self, place: int, is_shared: BoolArray, like: FloatArray) -> bool:
        """Weak students find the same items hard as weak students elsewhere, and some do better than others."""
        shares = self.shares[:, self.part == place]
        own, like = self.tally[place][is_shared], like[is_shared].clip(0.005, 0.995)
        is_consistent = _consistency(shares) > 2
        if is_shared.sum() < SHORTEST_TEST:
            return is_consistent
        gaps = (own.facility - like) ** 2 - like * (1 - like) / own.answers
        flat = np.full(len(like), own.total().facility).clip(0.005, 0.995)
        evidence = own.answers @ (_divergence(own.facility, flat) - _divergence(own.facility, like))
        return bool(np.average(gaps, weights=own.answers) < MISFIT**2 and evidence > (-3 if is_consistent else 1))

    def _on_items(self, own: Tally, others: Tally) -> dict[str, Any] | None:
        """Like students are those who do as well as the part on the items that are not in question."""
        elsewhere = others.total()
        is_shared = (own.answers > 0) & (elsewhere.answers > 0)
        is_anchor = is_shared & ~((own.facility <= self.chance + NEAR) & (elsewhere.facility - own.facility >= FAR))
        if is_anchor.sum() < 2:
            return None
        like = _like(own, others, is_anchor)
        doubt = Tally(1 / (1 / np.maximum(elsewhere.answers, 1) + 1 / own.answers[is_anchor].sum()), elsewhere.earned)
        is_faulty = is_shared & (self._surprise(own, doubt, like) > self._limit)
        is_faulty &= ~self._untaught(is_shared, like - own.facility > FAR / 2)
        if not is_faulty.any():
            return None
        items = list(compress(self.scripts.items, is_faulty))
        return {"items": items, "score": own.facility[is_faulty].mean(), "elsewhere": like[is_faulty].mean(), "is_at_chance": False}

    def _untaught(self, is_shared: BoolArray, is_behind: BoolArray) -> BoolArray:
        """A part that is behind on all of a skill's items, and on little else, lacks that skill."""
        required = [np.isin(list(self.scripts.items), items) & is_shared for items in self.scripts.skills]
        lacked = [row for row in required if row.sum() >= 3 and is_behind[row].mean() >= 0.75]
        explained = np.any([np.zeros_like(is_shared), *lacked], axis=0)
        return np.asarray(explained & ((is_behind & ~explained).sum() <= 0.1 * is_shared.sum()))


def _like(own: Tally, others: Tally, is_anchor: BoolArray) -> FloatArray:
    """(items,) the facilities of the others, reweighted by exp(tilt * score) to equal the part on the anchors.

    Matching student by student on the anchors would make a weak part seem worse on every other item, by
    regression to the mean. A tilt by the whole score moves anchors and other items alike.
    """
    weights = softmax(np.outer(TILTS, np.linspace(0, 1, BANDS)), axis=1)
    curves = ratio(weights @ others.earned, weights @ others.answers, 0)
    gaps = curves[:, is_anchor] @ own.answers[is_anchor] - own.earned[is_anchor].sum()
    return np.asarray(curves[np.abs(gaps).argmin()])


def _divergence(share: FloatArray, expected: FloatArray) -> FloatArray:
    """Kullback and Leibler's, between two coins."""
    return np.asarray(rel_entr(share, expected) + rel_entr(np.maximum(1 - share, 0), 1 - expected))


def _consistency(shares: Any) -> float:
    """In standard errors, how much more the totals vary than those of unrelated items would."""
    means = np.nansum(shares, axis=1) / np.maximum((~np.isnan(shares)).sum(axis=1), 1)
    centred = np.nan_to_num(shares - means[:, None])
    unrelated = float((centred**2).sum())
    return (float((centred.sum(axis=0) ** 2).sum()) / unrelated - 1) * np.sqrt(shares.shape[1] / 2) if unrelated else 0.0
