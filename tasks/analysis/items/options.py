"""One item's answers, sorted into the options that its review lists."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from cdm_engine.arrays import FloatArray, IntArray
from warehouse.readers.names import code, number
from warehouse.readers.scoring.answers import BESIDE, FIRST_ANSWER, ItemAnswers, written_mark

CHOICE = re.compile(r"[a-z1-9]|[a-h]([ ,;/|+&]*[a-h])+")
MOSTLY = 0.95  # of an item's answers must be options, or it takes written ones


class Option(NamedTuple):
    kind: str
    name: str


NO_ANSWER = Option("none", "(none)")
OTHER = Option("other", "(other)")
OTHER_RIGHT = Option("other_right", "(other right)")


def sort_answers(
    given: ItemAnswers, students: FloatArray, marks: FloatArray, top: float, shared: Collection[str]
) -> tuple[list[Option], IntArray]:
    """The options, and each row's. Only a written answer that is among `shared` is ever named."""
    counts = np.bincount(given.codes, students, FIRST_ANSWER + len(given.texts))
    means = np.bincount(given.codes, marks * students, len(counts)) / np.maximum(counts, 1)
    used = {
        place: given.texts[place - FIRST_ANSWER].partition(BESIDE)[0]
        for place in np.flatnonzero(counts).tolist()
        if place >= FIRST_ANSWER
    }
    if _are_marks(used, means):
        values = np.unique(marks)
        options = [NO_ANSWER, *(Option("mark", f"{value:g}") for value in values)]
        return _distinct(options, (values.searchsorted(marks) + 1) * (given.codes >= FIRST_ANSWER))
    chosen = {place: name for place, text in used.items() if (name := _choice(text))}
    if counts[[*chosen]].sum() < MOSTLY * counts[FIRST_ANSWER:].sum():
        chosen = {}
    spelling = {code(text): text for text in sorted(shared, reverse=True)}
    options = [NO_ANSWER] * len(counts)
    for place, text in used.items():
        if not text:  # the file gave only its mark
            continue
        if place in chosen:
            options[place] = Option("option", chosen[place])
        elif (name := spelling.get(code(text))) and name not in (
            NO_ANSWER.name,
            OTHER.name,
            OTHER_RIGHT.name,
        ):
            options[place] = Option("written", name)
        else:
            options[place] = OTHER_RIGHT if 0 < top <= means[place] + 1e-9 else OTHER
    return _distinct(options, given.codes)


def offered(items: Iterable[Iterable[Option]]) -> set[Option]:
    """The single options that over half of the paper's choice items have: no file lists an item's."""
    singles = [
        {each for each in options if each.kind == "option" and len(each.name) == 1} for options in items
    ]
    counts = Counter(option for options in singles for option in options)
    return {option for option, count in counts.items() if 2 * count > sum(map(bool, singles))}


def _are_marks(texts: Mapping[int, str], means: FloatArray) -> bool:
    """Rather than answers, or marks that `correct_from` has cut."""
    return all(
        (value := written_mark(text)[0]) is not None and abs(value - means[place]) < 1e-6
        for place, text in texts.items()
    )


def _choice(text: str) -> str | None:
    """`B`, or `AC` for any way of writing that both are marked."""
    plain = code(text)
    letters = re.sub(r"\W", "", plain)
    is_choice = CHOICE.fullmatch(plain) and len(set(letters)) == len(letters)
    return "".join(sorted(letters)).upper() if is_choice else None


def _distinct(options: list[Option], places: IntArray) -> tuple[list[Option], IntArray]:
    given = {options[place] for place in np.flatnonzero(np.bincount(places))}
    kept = sorted(
        given, key=lambda each: (each.name[0] == "(", number(each.name) or 0, len(each.name), each.name)
    )
    numbers = {option: place for place, option in enumerate(kept)}
    return kept, np.array([numbers.get(option, 0) for option in options]).take(places)
