"""Sorts one item's answers into options, and finds the distractors that beat the key or go unused.

Wrong keys and items that do not discriminate are the gate's findings.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.findings import Finding, note, reason, warning
from tasks.runtime.rows import Row
from warehouse.readers.names import code, number
from warehouse.readers.scoring.answers import BESIDE, FIRST_ANSWER, ItemAnswers, written_mark

CHOICE = re.compile(r"[a-z1-9]|[a-h]([ ,;/|+&]*[a-h])+")
# Of an item's answers that must be options, or they count as written; by judgement, to allow for a few stray
# cells.
OPTION_SHARE = 0.95


class Option(NamedTuple):
    kind: str
    name: str


NO_ANSWER = Option("none", "(none)")
OTHER = Option("other", "(other)")
OTHER_RIGHT = Option("other_right", "(other right)")


def sort_answers(
    given: ItemAnswers, students: FloatArray, marks: FloatArray, top: float, shared: Collection[str]
) -> tuple[list[Option], IntArray]:
    """The item's options, and the index of each row's option.

    A written answer is named only if it is in `shared`.
    """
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
    if counts[[*chosen]].sum() < OPTION_SHARE * counts[FIRST_ANSWER:].sum():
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
    """The single options that over half of the choice items have. No input lists an item's options."""
    singles = [
        {each for each in options if each.kind == "option" and len(each.name) == 1} for options in items
    ]
    counts = Counter(option for options in singles for option in options)
    return {option for option, count in counts.items() if 2 * count > sum(map(bool, singles))}


def _are_marks(texts: Mapping[int, str], means: FloatArray) -> bool:
    """Whether the item's cells hold its marks, not answers or marks that `correct_from` has cut."""
    return all(
        (value := written_mark(text)[0]) is not None and abs(value - means[place]) < 1e-6
        for place, text in texts.items()
    )


def _choice(text: str) -> str | None:
    """The option that a text names, if any: `B`, or `AC` for any way of writing that both are marked."""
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


DEVIATE = 2.13  # the normal deviate for a one-sided test at 5% over three distractors, by Bonferroni
WORKING_SHARE = 0.05  # the usual least share of a working distractor
LEAST_LEAD = 0.03  # of a distractor's correlation over the key's; by judgement, to pass over near ties
# An option is unused below both of these shares. They were set by judgement, well under WORKING_SHARE.
UNUSED_OF_WRONG, UNUSED_OF_ALL = 0.02, 0.01
FEWEST_WRONG = 25  # answers to judge by; by judgement, as with fewer a working option may well go unchosen


def option_findings(rows: Sequence[Row]) -> Iterator[Finding]:
    item, booklet = rows[0]["item"], rows[0]["booklet"]
    where = reason("key.in_booklet", booklet=booklet) if booklet else ""
    answers = [row for row in rows if row["kind"] in ("option", "written")]
    keys, wrong = ([row for row in answers if row["is_key"] == side] for side in (True, False))
    if keys:
        key = max(keys, key=_correlation)
        distractor = max(
            (row for row in wrong if row["share"] >= WORKING_SHARE), key=_correlation, default=key
        )
        is_positive = _correlation(distractor) > DEVIATE / sum(row["students"] for row in rows) ** 0.5
        if is_positive and 0 <= _correlation(key) < _correlation(distractor) - LEAST_LEAD:
            yield warning(
                "key.distractor_beats",
                item,
                item=item,
                where=where,
                key=key["option"],
                r=key["correlation"],
                option=distractor["option"],
                share=distractor["share"],
                option_r=distractor["correlation"],
            )
    if unused := _unused(answers, wrong):
        yield note("items.unused_options", item, item=item, where=where, options=unused, n=len(unused))


def _correlation(row: Row) -> float:
    return float(row["correlation"] or 0)


def _unused(answers: Sequence[Row], wrong: Sequence[Row]) -> list[str]:
    """The distractors of a single-choice item that hardly anyone chose.

    An easy item has too few wrong answers to tell.
    """
    errors = sum(row["students"] for row in wrong)
    if errors < FEWEST_WRONG or any(row["kind"] != "option" or len(row["option"]) > 1 for row in answers):
        return []
    return [
        row["option"]
        for row in wrong
        if row["students"] < UNUSED_OF_WRONG * errors and row["share"] < UNUSED_OF_ALL
    ]
