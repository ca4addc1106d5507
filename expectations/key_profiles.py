"""Figures that show a wrong key, from the tally of who chose what."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from expectations.answer_profiles import SHORTEST_TEST, item_rest_correlation
from warehouse.readers.scoring import Choices, Scorer

SHIFTS = [sign * size for size in range(1, 11) for sign in (1, -1)]
FEWEST_SHIFTED = 4  # items whose key a shift changes
FEWEST_JUDGED = 10  # students
FEWEST_FOR_UNCHOSEN = 200
OPTION_SHARE = 0.05  # an answer that fewer give is not counted as an option


@dataclass(frozen=True, eq=False)
class KeyedItem:
    name: str
    keys: frozenset[str]
    choices: Choices
    is_choice: bool  # rather than a written answer
    is_answered_by_choice: bool

    @property
    def students(self) -> float:
        return float(sum(sums[0] for sums in self.choices.values()))

    def share(self, answers: frozenset[str]) -> float:
        return float(sum(self.choices[a][0] for a in answers if a in self.choices) / max(self.students, 1))

    def correlation(self, answers: frozenset[str]) -> float | None:
        chosen = sum((self.choices[a] for a in answers if a in self.choices), np.zeros(3))
        value = float(item_rest_correlation(chosen, sum(self.choices.values(), np.zeros(3))))
        return None if np.isnan(value) else value


def keyed_items(scorer: Scorer) -> dict[str, list[KeyedItem]]:
    """By booklet, in the key's order. Items that are not analysed keep their place, with no choices."""
    marker = scorer.marker
    return {
        booklet: [
            KeyedItem(
                item,
                frozenset(map(marker.spelt, keys)),
                scorer.choices.get((booklet, item), {}),
                all(map(marker.chosen, keys)),
                all(map(marker.chosen, scorer.choices.get((booklet, item), {}))),
            )
            for item, keys in form.items()
            if keys
        ]
        for booklet, form in scorer.key.booklets.items()
    }


def key_profile(booklets: Mapping[str, Sequence[KeyedItem]]) -> Iterator[dict[str, Any]]:
    for booklet, items in booklets.items():
        for item in (each for each in items if each.choices):
            likely = max(item.choices, key=lambda answer: item.correlation(frozenset([answer])) or -1)
            is_no_option = item.is_answered_by_choice and not item.is_choice
            is_judged = item.students >= (FEWEST_JUDGED if is_no_option else FEWEST_FOR_UNCHOSEN)
            yield {
                "subject": item.name,
                "where": _where(booklet),
                "key": "|".join(sorted(item.keys)).upper(),
                "likely": likely.upper()[:20],
                "correlation": item.correlation(item.keys),
                "key_share": item.share(item.keys) if is_judged else None,
            }


def booklet_profile(booklets: Mapping[str, Sequence[KeyedItem]]) -> Iterator[dict[str, Any]]:
    for booklet, items in booklets.items():
        judged = [each for each in items if each.is_choice and each.students >= FEWEST_JUDGED]
        if len(judged) >= SHORTEST_TEST:
            score, chance = np.mean([item.share(item.keys) for item in judged]), _chance(judged)
            shifts = [found for shift in SHIFTS if (found := _shifted(items, shift, chance))]
            best = max(shifts, key=lambda found: found["total_gain"], default={"gain": 0.0})
            figures = {"score": score, "chance": chance, "above_chance": score - chance}
            yield {"subject": "key", "where": _where(booklet), **figures, **best}


def _where(booklet: str) -> str:
    return f" in booklet {booklet.upper()}" if booklet else ""


def _chance(items: Sequence[KeyedItem]) -> float:
    given = Counter[str]()
    for item in items:
        given.update({answer: int(sums[0]) for answer, sums in item.choices.items()})
    return 1 / max(2, sum(count >= OPTION_SHARE * given.total() for count in given.values()))


def _shifted(items: Sequence[KeyedItem], shift: int, chance: float) -> dict[str, Any] | None:
    """The stretch of items, now at chance, that gains most from the keys `shift` places further on."""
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
    return {
        "total_gain": total,
        "gain": total / (stop - start),
        "score_now": score,
        "score_shifted": score + total / (stop - start),
        "first": pairs[start][0].name,
        "last": pairs[stop - 1][0].name,
        "shift": f"{abs(shift)} place{'s' * (abs(shift) > 1)} {'later' if shift > 0 else 'earlier'}",
    }
