"""Files, sheets, booklets and groups that score at chance where like students elsewhere do not.

A part's like students are those of the other parts, reweighted until they score as it does on the anchors:
the items that are not in question.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from scipy.special import ndtri, rel_entr, softmax

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, ratio
from expectations.rules import FALSE_ALARM_RATE, SHORTEST_TEST
from expectations.screening.grades import MOST_GRADES, is_cut_score
from expectations.screening.scripts import Scripts

BANDS = 21  # of the score
TILTS = softmax(np.outer(np.linspace(-40, 40, 321), np.linspace(0, 1, BANDS)), axis=1)
# Set by judgement, as are the factors below. docs/methods.md#screening gives the error rates that result.
FEWEST_STUDENTS = 10
SAMPLE = 100_000  # students for each partition of the cohort,
FEWEST_SAMPLED = 60  # but so many of every part
MOST_JUDGED = 200  # parts of a partition, the most suspect first
OPTIONS = 4  # for the chance level, where no key shows them
NEAR = 0.08  # a part within this share above chance is at chance
FAR = 0.2  # the lead of like students that is far, on an item
FAR_ON_PAPER = 0.15  # the same, on the whole paper
PART_SD = {True: 0.04, False: 0.06}  # for booklets; for parts that were taught apart
MISFIT = 0.02  # an item's variance about like students, more than teaching gives
UNLIKE = -0.02  # log-likelihood per answer, of a part that finds the easy items no easier


@dataclass(frozen=True, eq=False)
class Tally:
    """Counts of answers, and the shares of the top mark that they earned. The last axis is the items."""

    answers: FloatArray
    earned: FloatArray

    @classmethod
    def of(cls, shares: Any, group: IntArray, size: int) -> Self:
        """Sums (items, students) shares by group."""
        answers = [np.bincount(group, ~np.isnan(row), size) for row in shares]
        earned = [np.bincount(group, np.fmax(row, 0), size) for row in shares]
        return cls(np.array(answers, float).T, np.array(earned, float).T)

    @property
    def facility(self) -> FloatArray:
        return ratio(self.earned, self.answers)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.answers[index], self.earned[index])

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.answers - other.answers, self.earned - other.earned)

    def total(self) -> Self:
        return type(self)(self.answers.sum(axis=0), self.earned.sum(axis=0))


def score_bands(shares: Any, facility: FloatArray) -> IntArray:
    """Bands the students by their mean share less that of their items, so that booklets compare."""
    total, answered = np.zeros((2, shares.shape[1]), np.float32)
    for row, mean in zip(shares, np.nan_to_num(facility).tolist(), strict=True):
        total += np.nan_to_num(row - mean)
        answered += ~np.isnan(row)
    scores = total / np.maximum(answered, 1) + np.nanmean(facility)
    return np.asarray(scores.clip(0, 1) * (BANDS - 1) + 0.5, int)


def like_students(own: Tally, bands: Tally, is_anchor: BoolArray) -> Tally:
    """Weights the others by exp(tilt * score) to equal the part on the anchors, at Kish's effective size.

    Matching student by student on the anchors would make a weak part seem worse on every other item, by
    regression to the mean. A tilt by the whole score moves anchors and other items alike.
    """
    curves = ratio(TILTS @ bands.earned, TILTS @ bands.answers, 0)
    best = np.abs(curves[:, is_anchor] @ own.answers[is_anchor] - own.earned[is_anchor].sum()).argmin()
    answers = ratio((TILTS[best] @ bands.answers) ** 2, TILTS[best] ** 2 @ bands.answers, 0)
    return Tally(answers, answers * curves[best])


def shortfall(own: Tally, others: Tally, part_sd: float) -> FloatArray:
    """Gives minus the log of Chernoff's bound on so great a difference, which holds for marks too.

    `part_sd` is the standard deviation of a part's own strength on an item, in a clean cohort.
    """
    usual = others.facility.clip(0.01, 0.99)
    with np.errstate(all="ignore"):
        size = 1 / (1 / own.answers + 1 / others.answers + part_sd**2 / (usual * (1 - usual)))
    return np.asarray(np.nan_to_num(size * _divergence(own.facility, usual)))


def misfit(own: Tally, like: Tally) -> tuple[float, float]:
    """Gives the variance over items of the gap in facility, less sampling error, and its standard error."""
    gaps, mean = own.facility - like.facility, own.total().facility
    noise = mean * (1 - mean) * (1 / own.answers + 1 / like.answers)
    squares = (gaps - np.average(gaps, weights=1 / noise if noise.all() else None)) ** 2
    usual = np.average(noise, weights=own.answers)
    return float(np.average(squares, weights=own.answers) - usual), float(usual * np.sqrt(2 / len(gaps)))


def likeness(own: Tally, like: Tally) -> float:
    """Gives the log-likelihood ratio per answer of the like students' facilities to one common facility."""
    flat, shaped = (np.clip(each, 0.005, 0.995) for each in (own.total().facility, like.facility))
    gains = _divergence(own.facility, flat) - _divergence(own.facility, shaped)
    return float(np.average(gains, weights=own.answers))


def consistency(shares: Any) -> float:
    """Measures, in standard errors, how much more the totals vary than those of unrelated items would."""
    means = np.nansum(shares, axis=1) / np.maximum((~np.isnan(shares)).sum(axis=1), 1)
    centred = np.nan_to_num(shares - means[:, None])
    if not (unrelated := (centred**2).sum()):
        return 0.0
    return float(((centred.sum(axis=0) ** 2).sum() / unrelated - 1) * np.sqrt(shares.shape[1] / 2))


def _are_level(own: Tally, like: Tally) -> bool:
    """Whether the tilt found students as weak as the part's. It cannot if nobody else is."""
    return bool(np.average(like.facility - own.facility, weights=own.answers) < NEAR)


def _divergence(share: FloatArray, expected: FloatArray) -> FloatArray:
    """Gives the Kullback-Leibler divergence between two Bernoulli distributions."""
    return np.asarray(rel_entr(share, expected) + rel_entr(np.maximum(1 - share, 0), 1 - expected))


class Partition(NamedTuple):
    """A division of the cohort into parts, by each student's label."""

    column: str | None  # None for the files and their sheets
    labels: pl.Series
    is_assigned: bool = False  # students were assigned to parts, as to booklets, so none should be weak


def part_profile(
    scripts: Scripts, partitions: Sequence[Partition], is_kept: BoolArray
) -> Iterator[dict[str, Any]]:
    """Gives a row for each part that is at fault."""
    partitions = [each for each in partitions if not each.labels.eq_missing(each.labels[0]).all()]
    is_reported = np.zeros(len(is_kept), bool)
    for column, labels, is_assigned in partitions if len(scripts.items) >= SHORTEST_TEST else ():
        names = ["", *labels.drop_nulls().unique().cast(pl.String).sort()]
        part = labels.cast(pl.Enum(names)).to_physical().fill_null(0).to_numpy()
        for place, figures in _Parts(
            scripts, part, is_kept & ~is_reported, is_assigned, FALSE_ALARM_RATE / len(partitions)
        ).faults():
            students = np.flatnonzero(part == place)
            is_reported[students] = True  # so that they cast no doubt on the parts of a later partition
            where = {"students": len(students), "rows": scripts.rows(students)}
            yield {"column": column, "part": names[place], **where, **figures}


class _Parts:
    def __init__(
        self, scripts: Scripts, part: IntArray, is_kept: BoolArray, is_assigned: bool, level: float
    ) -> None:
        sizes = np.bincount(part)
        rates = np.minimum(1, max(FEWEST_SAMPLED, SAMPLE / len(sizes)) / sizes.clip(1)).astype(np.float32)
        students = np.flatnonzero(scripts.drawn(rates[part]) & is_kept)
        self.scripts, self.is_assigned, self.level = scripts, is_assigned, level / np.count_nonzero(sizes)
        self.part, self.shares = part[students], scripts.shares(students)
        self.sizes = np.bincount(self.part, minlength=len(sizes))
        self.tally = Tally.of(self.shares, self.part, len(sizes))
        self.chance = np.array([1 / scripts.options.get(item, OPTIONS) for item in scripts.items])
        answers = self.tally.answers.sum(axis=1)
        self.scores = ratio(self.tally.earned.sum(axis=1), answers)
        self.is_low = self.scores <= ratio(self.tally.answers @ self.chance, answers) + NEAR

    def faults(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Compares each suspect part with the other parts that are above chance."""
        is_sound, sound = ~self.is_low[self.part], self.tally[~self.is_low].total()
        is_counted = ~self.is_low[:, None]
        others = sound - Tally(self.tally.answers * is_counted, self.tally.earned * is_counted)
        surprise = (
            shortfall(self.tally, others, PART_SD[self.is_assigned]) * self._is_far_below(self.tally, others)
        ).max(axis=1)
        is_suspect = (self.sizes >= FEWEST_STUDENTS) & (self.is_low | (surprise > self._limit))
        suspects = sorted(np.flatnonzero(is_suspect).tolist(), key=lambda place: -surprise[place])[
            :MOST_JUDGED
        ]
        if not suspects or is_sound.sum() < FEWEST_STUDENTS or self._are_grades():
            return
        band = score_bands(self.shares, self.tally.total().facility)
        bands = Tally.of(self.shares[:, is_sound], band[is_sound], BANDS)
        for place in sorted(suspects):
            own = (self.part == place) & is_sound
            elsewhere = bands - Tally.of(self.shares[:, own], band[own], BANDS)
            figures = self._on_paper(place, elsewhere)
            if not figures or figures["at_chance_on"] == "weak":
                figures = self._on_items(self.tally[place], elsewhere) or figures
            if figures:
                yield place, figures

    def _are_grades(self) -> bool:
        """Whether the parts were made from the marks. It is enough to try the cut nearest the median."""
        parts = np.flatnonzero(self.sizes)
        parts = parts[parts > 0] if len(parts) > 2 else parts  # students with no label may have any marks
        if self.is_assigned or not 2 <= len(parts) <= MOST_GRADES:
            return False
        ranked, is_in = parts[self.scores[parts].argsort()], np.isin(self.part, parts)
        counts = self.sizes[ranked].cumsum()
        lower = ranked[: np.abs(counts[:-1] - counts[-1] / 2).argmin() + 1]
        return is_cut_score(self.shares[:, is_in], np.isin(self.part[is_in], lower))

    @property
    def _limit(self) -> float:
        """The critical `shortfall`, given that Chernoff's bound overstates a tail about tenfold."""
        return float(np.log(len(self.chance) / (10 * self.level)))

    def _is_far_below(self, own: Tally, others: Tally) -> BoolArray:
        return np.asarray((own.facility <= self.chance + NEAR) & (others.facility - own.facility >= FAR))

    def _on_paper(self, place: int, bands: Tally) -> dict[str, Any] | None:
        elsewhere = bands.total()
        is_shared = (self.tally[place].answers > 0) & (elsewhere.answers > 0)
        compared = elsewhere[is_shared] if is_shared.sum() >= SHORTEST_TEST else elsewhere
        score, usual = float(self.scores[place]), float(compared.total().facility)
        is_far = self.is_low[place] and usual - score > max(FAR_ON_PAPER, self._sampling_margin(place))
        verdict = "paper" if is_far and self._is_misread(place, bands, is_shared) else "weak"
        return {"at_chance_on": verdict, "score": score, "elsewhere": usual} if is_far else None

    def _sampling_margin(self, place: int) -> float:
        """Gives how far below the others a part may fall by the sampling of its students."""
        some = self.shares[:, :: 1 + len(self.part) // 2_000]
        sd = (np.nansum(some, axis=0) / np.maximum((~np.isnan(some)).sum(axis=0), 1)).std()
        return float(
            -ndtri(self.level) * sd * np.sqrt(1 / self.sizes[place] + 1 / self.sizes[~self.is_low].sum())
        )

    def _is_misread(self, place: int, bands: Tally, is_shared: BoolArray) -> bool:
        """Tells a misread part from a weak one.

        A wrong key suits a few items and not the rest, which no weakness does. A booklet that was assigned to
        weak students on purpose still has stronger ones among them, who find the easy items easier.
        """
        is_consistent = consistency(self.shares[:, self.part == place]) > 1.5
        if is_shared.sum() < SHORTEST_TEST:
            return self.is_assigned and not is_consistent
        own = self.tally[place][is_shared]
        like = like_students(self.tally[place], bands, is_shared)[is_shared]
        (variance, error), gain = misfit(own, like), likeness(own, like)
        doubt = 2 / like.answers.mean()  # a few like students give a ragged profile
        is_alike = gain > UNLIKE - doubt if is_consistent else gain * own.answers.sum() > 1
        is_misfit = _are_level(own, like) and variance > MISFIT - ndtri(self.level) * error
        return bool(is_misfit or (self.is_assigned and not is_alike))

    def _on_items(self, own: Tally, bands: Tally) -> dict[str, Any] | None:
        """Finds the items on which the part is at chance, and far below its like students."""
        is_shared = (own.answers > 0) & (bands.total().answers > 0)
        is_anchor = is_shared & ~self._is_far_below(own, bands.total())
        if is_anchor.sum() < 2:
            return None
        like = like_students(own, bands, is_anchor)
        if not _are_level(own[is_anchor], like[is_anchor]):
            return None
        matching_error = 0.5 / np.sqrt(own.answers[is_anchor].sum())
        part_sd = np.hypot(PART_SD[self.is_assigned], matching_error)
        is_faulty = self._is_far_below(own, like) & (shortfall(own, like, part_sd) > self._limit)
        is_faulty &= ~self._untaught(is_shared, like.facility - own.facility > FAR / 2)
        if not is_faulty.any():
            return None
        figures = {"score": own.facility[is_faulty].mean(), "elsewhere": like.facility[is_faulty].mean()}
        return {"at_chance_on": "items", "affected": list(compress(self.scripts.items, is_faulty)), **figures}

    def _untaught(self, is_shared: BoolArray, is_behind: BoolArray) -> BoolArray:
        """Marks the items of any skill that the part lacks: it is behind on most, and on few others."""
        required = [np.isin(list(self.scripts.items), items) & is_shared for items in self.scripts.skills]
        lacked = [
            row
            for row in required
            if is_behind[row].sum() >= max(2, 0.6 * row.sum()) and not self.is_assigned
        ]
        explained = np.any([np.zeros_like(is_shared), *lacked], axis=0)
        return np.asarray(explained & ((is_behind & ~explained).sum() <= 0.15 * is_shared.sum()))
