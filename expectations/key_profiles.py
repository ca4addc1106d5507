"""Figures that show a wrong key, from the tally of who chose what."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from expectations.answer_profiles import item_rest_correlation, least_correlation
from expectations.rules import FALSE_ALARM_RATE, SHORTEST_TEST
from warehouse.readers.scoring.answers import BESIDE, FIRST_ANSWER, Kind
from warehouse.readers.scoring.codebooks import FEWEST_SHARING
from warehouse.readers.scoring.outcomes import MarkedItem, Selection, by_form
from warehouse.readers.scoring.scores import Scores

# By answer: students, and the sums of their rest score and its square.
Choices = dict[str, NDArray[np.float64]]

# Set by judgement, so that a sound key seldom fails.
# docs/methods.md#screening gives the error rates that result.
SHIFTS = [sign * size for size in range(1, 11) for sign in (1, -1)]
FEWEST_SHIFTED = 4  # items whose key a shift changes
FEWEST_JUDGED = 10  # students
ABOVE_CHANCE = 0.03  # the least by which a booklet's mean score must exceed guessing
FEWEST_FOR_UNCHOSEN = 200  # students, for a key that nobody gave to be an error
SHIFT_GAIN = 0.25  # in the share right, for a key to count as shifted
LEAST_BETTER_KEY = 0.1  # the least correlation of an option that beats a key
OPTION_SHARE = 0.05  # an answer that fewer give is not counted as an option


@dataclass(frozen=True, eq=False)
class KeyedItem:
    name: str
    keys: frozenset[str]
    choices: Choices
    is_choice: bool  # rather than a written answer
    options_given: frozenset[str]  # those of its `choices` that are not written answers

    @property
    def students(self) -> float:
        return float(sum(sums[0] for sums in self.choices.values()))

    def share(self, answers: frozenset[str]) -> float:
        return float(sum(self.choices[a][0] for a in answers if a in self.choices) / max(self.students, 1))

    def correlation(self, answers: frozenset[str]) -> float | None:
        chosen = sum((self.choices[a] for a in answers if a in self.choices), np.zeros(3))
        value = float(item_rest_correlation(chosen, sum(self.choices.values(), np.zeros(3))))
        return None if np.isnan(value) else value

    def likely_key(self) -> str | None:
        """Gives the answer that correlates best, but no rare written one: a finding outlives an erasure."""
        shared = [
            a for a, sums in self.choices.items() if a in self.options_given or sums[0] >= FEWEST_SHARING
        ]
        return max(sorted(shared), key=lambda a: self.correlation(frozenset([a])) or -1, default=None)

    def is_beaten(self, other_answer: str, level: float) -> bool:
        """Tests whether another answer correlates better than a negative key. The two exclude each other."""
        own, other = self.correlation(self.keys), self.correlation(frozenset([other_answer]))
        if own is None or other is None or own >= 0 or other < LEAST_BETTER_KEY:
            return False
        first, second = self.share(self.keys), self.share(frozenset([other_answer]))
        exclusion = np.sqrt(first * second / (1 - first) / (1 - second))
        return bool(other - own > -ndtri(level) * np.sqrt(2 * (1 + exclusion) / self.students))


def keyed_items(scores: Scores) -> dict[str, list[KeyedItem]]:
    """Lists each booklet's items in the key's order. One that is not analysed has no choices."""
    paper, tally = scores.paper, dict(_tally(scores))
    return {
        booklet: [
            KeyedItem(
                item,
                frozenset(paper.spelt(item, key) for key in keys),
                tally.get((booklet, item), {}),
                item not in paper.exact and all(map(paper.chosen, keys)),
                frozenset(
                    () if item in paper.exact else filter(paper.chosen, tally.get((booklet, item), {}))
                ),
            )
            for item, keys in form.items()
            if keys
        ]
        for booklet, form in scores.paper.key.booklets.items()
    }


def _tally(scores: Scores) -> Iterator[tuple[tuple[str, str], Choices]]:
    """Sums the rest scores of those who gave each answer, by booklet and keyed item."""
    paper = scores.paper
    for booklet, holders in by_form(scores.answers.students, paper.key) if paper.key.answers else ():
        form = paper.key.booklets.get(booklet, {})
        earned, marked = sum(np.array(_shares(each, holders)) for each in scores.marked.values()) + np.zeros(
            (2, 1), np.float32
        )
        others = np.maximum(marked - 1, 1)
        for item, each in scores.marked.items():
            if form.get(item):
                given, (share, is_counted) = scores.answers.of(item), _shares(each, holders)
                rest = ((earned - share) / others)[is_counted]
                codes = given.codes[holders][is_counted].astype(np.intp) - FIRST_ANSWER
                sums = np.array([np.bincount(codes, power) for power in (None, rest, rest**2)], float)
                choices: Choices = {}
                for index in np.flatnonzero(sums[0]):
                    answer = paper.spelt(item, given.texts[index].partition(BESIDE)[0])
                    choices[answer] = choices.get(answer, 0) + sums[:, index]
                yield (booklet, item), choices


def _shares(item: MarkedItem, holders: Selection) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Gives each student's share of the item's top mark, and whether they gave an answer that has one."""
    outcomes, shares = item.outcomes[holders], np.nan_to_num(item.scale / item.top).astype(np.float32)
    return shares.take(outcomes), outcomes >= Kind.MARKED


def key_profile(booklets: Mapping[str, Sequence[KeyedItem]]) -> Iterator[dict[str, Any]]:
    for booklet, items in booklets.items():
        for item in (each for each in items if each.choices):
            level = 5 * FALSE_ALARM_RATE / len(items) / len(booklets)
            is_no_option = item.options_given == item.choices.keys() and not item.is_choice
            likely = item.likely_key()
            yield {
                "booklet": booklet.upper() or None,
                "item": item.name,
                "key": "|".join(sorted(item.keys)).upper(),
                "likely_key": likely and likely.upper()[:20],
                "students": int(item.students),
                "key_share": item.share(item.keys),
                "correlation": item.correlation(item.keys),
                "least_correlation": least_correlation(item.share(item.keys), item.students),
                "likely_correlation": likely and item.correlation(frozenset([likely])),
                "is_beaten": bool(likely and item.is_beaten(likely, level)),
                "is_judged": item.students >= (FEWEST_JUDGED if is_no_option else FEWEST_FOR_UNCHOSEN),
            }


def booklet_profile(booklets: Mapping[str, Sequence[KeyedItem]]) -> Iterator[dict[str, Any]]:
    for booklet, items in booklets.items():
        judged = [each for each in items if each.is_choice and each.students >= FEWEST_JUDGED]
        if len(judged) >= SHORTEST_TEST:
            score, chance = np.mean([item.share(item.keys) for item in judged]), 1 / count_options(judged)
            shifts = [found for shift in SHIFTS if (found := _shifted(items, shift, chance))]
            best: dict[str, Any] = max(shifts, key=lambda found: found[0])[1] if shifts else {"shift_gain": 0}
            figures: dict[str, Any] = {"score": score, "chance": chance, "least_score": chance + ABOVE_CHANCE}
            if best["shift_gain"] > SHIFT_GAIN and len(best["affected"]) >= 0.75 * len(items):
                figures["least_score"] = None  # the shift explains it
            if score < chance + ABOVE_CHANCE:
                best["affected"] = None  # every item
            yield {"booklet": booklet.upper() or None, **figures, **best}


def count_options(items: Sequence[KeyedItem]) -> int:
    given = Counter[str]()
    for item in (each for each in items if each.is_choice):
        given.update({answer: int(sums[0]) for answer, sums in item.choices.items()})
    return max(2, sum(count >= OPTION_SHARE * given.total() for count in given.values()))


def _shifted(items: Sequence[KeyedItem], shift: int, chance: float) -> tuple[float, dict[str, Any]] | None:
    """Finds the stretch of items, now at chance, that gains most from the keys `shift` places further on."""
    pairs = [
        (item, items[place + shift].keys)
        for place, item in enumerate(items)
        if 0 <= place + shift < len(items) and item.choices and item.keys != items[place + shift].keys
    ]
    now = np.array([item.share(item.keys) for item, _ in pairs])
    gained = np.concatenate([[0], np.cumsum(np.array([item.share(keys) for item, keys in pairs]) - now)])
    stop = int(np.argmax(gained - np.minimum.accumulate(gained)))
    start = int(np.argmin(gained[: stop + 1]))
    if stop - start < FEWEST_SHIFTED or now[start:stop].mean() > chance:
        return None
    total, score = gained[stop] - gained[start], now[start:stop].mean()
    first, last = items.index(pairs[start][0]) - abs(shift), items.index(pairs[stop - 1][0]) + abs(shift)
    return total, {
        "affected": [item.name for item in items[max(0, first - 1) : last + 2]],
        "shift_gain": total / (stop - start),
        "score_now": score,
        "score_shifted": score + total / (stop - start),
        "first_item": pairs[start][0].name,
        "last_item": pairs[stop - 1][0].name,
        "shift": shift,
    }
