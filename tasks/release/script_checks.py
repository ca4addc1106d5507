"""Refuses scripts that can be read and scored, but that look wrong as an amendment of this run."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
import polars as pl

from cdm_engine.arrays import FloatArray
from warehouse.erasure import is_erased
from warehouse.errors import Refusal
from warehouse.folders import Folder, Scratch
from warehouse.marks import pattern_marks
from warehouse.readers.names import listing
from warehouse.readers.scoring.answers import as_characters
from warehouse.schema.inputs import ANSWER_CODES, SCRIPTS, STUDENTS
from warehouse.snapshot import Erasure

MISSING = -np.inf  # unlike NaN, it equals itself
# These were set by judgement, to let ordinary amendments through: one item re-marked for everyone, a page
# scanned again, a late school, or a student who sat both years. `cogpath amend --help` lists the refusals.
MANY = 10  # scripts, to judge a file as a whole; fewer can be anything, such as two that were swapped
REMARKED_SHARE = 0.1  # of the items, and at least one: the most that a re-mark usually changes
CHANCE = 1e-4  # a resemblance that is less likely than this is no coincidence
COMPARED = 20  # scripts that are compared with each other year, to bound the time


@dataclass(frozen=True, eq=False)
class MarkedStudents:
    """The students of a run, or of a file of scripts, with their marks."""

    tables: Folder | Scratch
    marks: pl.DataFrame  # by pattern and item

    @property
    def items(self) -> list[str]:
        return self.marks.columns

    @cached_property
    def students(self) -> pl.DataFrame:
        return self.tables.read(STUDENTS)

    @cached_property
    def patterns(self) -> FloatArray:
        return self.marks.fill_null(MISSING).to_numpy()

    def scores(self, ids: Sequence[str] | pl.Series) -> FloatArray:
        wanted = pl.DataFrame({"student_id": ids}, {"student_id": pl.String})
        numbers = wanted.join(self.students, "student_id", maintain_order="left")["pattern"]
        return self.patterns.take(numbers.to_numpy(), axis=0)

    def among(self, ids: pl.Series) -> pl.Series:
        return ids.filter(ids.is_in(self.students["student_id"].implode()))


def check_scripts(
    scripts: Scratch, released: Folder, other_years: Sequence[Folder], erasures: Sequence[Erasure]
) -> None:
    given = MarkedStudents(scripts, pattern_marks(released, scripts))
    cohort = MarkedStudents(released, pattern_marks(released))
    others = (MarkedStudents(year, pattern_marks(year)) for year in other_years)
    problems = [*_other_cohorts(given, cohort, others)] or [
        *_erased(given, cohort, erasures),
        *_misspelt_ids(given, cohort),
        *_misspelt_groups(given, cohort),
        *_part_scripts(given, cohort),
    ]
    if problems:
        message = "\n".join([*map(str, problems), "Nothing was stored."])
        raise Refusal(message, "\n".join(filter(None, (each.details for each in problems))))


def _erased(given: MarkedStudents, cohort: MarkedStudents, erasures: Sequence[Erasure]) -> Iterator[Refusal]:
    """Finds the scripts of erased students, even if a spreadsheet has dropped their ids' leading zeros."""
    ids, widths = given.students["student_id"], cohort.students["student_id"].str.len_chars().unique()
    new = set(ids) - set(cohort.among(ids))
    if gone := [one for one in sorted(new) if any(is_erased(one.zfill(n), erasures) for n in (0, *widths))]:
        yield Refusal(
            "Some of these students were erased. Take out their scripts.", f"Erased: {listing(gone)}"
        )


def _misspelt_ids(given: MarkedStudents, cohort: MarkedStudents) -> Iterator[Refusal]:
    if pairs := _near_misses(given.students["student_id"], cohort.students["student_id"]):
        yield Refusal(
            "Some ids differ from a student's only in case, punctuation or leading zeros, and would count as "
            "further students. Write them as in the response file, and save them as text.",
            f"Ids: {listing(pairs)}",
        )


def _misspelt_groups(given: MarkedStudents, cohort: MarkedStudents) -> Iterator[Refusal]:
    both = given.students.join(cohort.students, "student_id", suffix=" before")
    for column in cohort.students.drop(column.name for column in STUDENTS.columns).columns:
        if pairs := _near_misses(given.students[column], cohort.students[column]):
            yield Refusal(
                f"Some values of {column} differ from the cohort's only in case, punctuation or leading "
                "zeros, and would make further groups. Write them as in the `students` view.",
                f"{column}: {listing(pairs)}",
            )
        is_lost = both[column].is_null() & both[f"{column} before"].is_not_null()
        if ids := both["student_id"].filter(is_lost).to_list():
            yield Refusal(
                f"Some re-marked scripts have lost their {column}. Fill it in.", f"Students: {listing(ids)}"
            )


def _near_misses(given: pl.Series, known: pl.Series) -> list[str]:
    new = given.filter(~given.is_in(known.implode())).drop_nulls().unique().sort()
    if new.is_empty():
        return []
    ours, theirs = (
        pl.DataFrame({"text": each, "key": _loosely(each)}) for each in (new, known.drop_nulls().unique())
    )
    pairs = ours.filter(pl.col("key") != "").join(theirs, "key", maintain_order="left")
    return [f"{text} for {usual}" for text, usual in pairs.select("text", "text_right").iter_rows()]


def _loosely(texts: pl.Series) -> pl.Series:
    """A key that ignores case, punctuation and leading zeros.

    `S-010`, `s 10` and `S10` agree, but `1-23` and `12-3` do not.
    """
    plain = texts.str.normalize("NFKD").str.to_lowercase().str.replace_all(r"(^|\D)0+(\d)", "${1}${2}")
    return plain.str.replace_all(r"(\d)[\s\p{P}]+(\d)", "${1}|${2}").str.replace_all(
        r"[\s\p{P}\u0300-\u036f]", ""
    )


def _part_scripts(given: MarkedStudents, cohort: MarkedStudents) -> Iterator[Refusal]:
    """Finds re-marked scripts that give only the items that changed.

    A whole script may lose one answer. It is suspect if it loses several, or loses one and is mostly empty.
    """
    ids = cohort.among(given.students["student_id"])
    new, old, is_empty = given.scores(ids), cohort.scores(ids), _empty_cells(given, ids)
    gained = ((old == MISSING) & (new != MISSING)).sum(axis=1)  # as when the booklet was wrong
    lost = (is_empty & (new != old)).sum(axis=1) - gained
    is_mostly_empty = 2 * (is_empty & (old != MISSING)).sum(axis=1) > (old != MISSING).sum(axis=1)
    if parts := ids.filter((lost > 1) | ((lost == 1) & is_mostly_empty)).to_list():
        yield Refusal(
            "Some re-marked scripts are empty where the student had answers, which would be lost. Give each "
            "script whole, not just the items that changed. To take marks away, enter wrong answers.",
            f"Part scripts: {listing(parts)}",
        )


def _empty_cells(given: MarkedStudents, ids: pl.Series) -> np.typing.NDArray[np.bool_]:
    codes = given.tables.read(ANSWER_CODES)
    places = dict(codes.select("item", pl.col("position") - 1).iter_rows())
    empty = [ord(code) for code in codes.filter(pl.col("kind").is_in(["blank", "not_administered"]))["code"]]
    scripts = given.tables.read(SCRIPTS)
    rows = ids.to_frame().join(scripts.with_row_index(" row"), "student_id", maintain_order="left")[" row"]
    cells = as_characters(scripts["answer_string"], len(places))[rows.to_numpy()]
    return np.isin(cells[:, [places[item] for item in given.items]], empty)


def _other_cohorts(
    given: MarkedStudents, cohort: MarkedStudents, others: Iterable[MarkedStudents]
) -> Iterator[Refusal]:
    """Finds a file that holds another year's scripts, or that changes too much to be a re-mark."""
    ids = given.students["student_id"]
    known = cohort.among(ids)
    new, old = given.scores(known), cohort.scores(known)
    apart, tolerance = (new != old).sum(axis=1), max(1, REMARKED_SHARE * len(given.items))
    changed = ids.filter(~ids.is_in(known.filter(apart == 0).implode()))
    strange = changed.filter(~changed.is_in(known.filter(apart <= tolerance).implode()))
    for other in others if 2 * len(strange) > len(changed) else ():
        if set(given.items) <= set(other.items) and _are_of(other, given, strange.head(COMPARED), tolerance):
            year = other.tables.labels["year"]
            yield Refusal(f"These scripts are those of {year}, with the same ids and answers. Check --year.")
            return
    fell = (apart > tolerance) & (
        new.sum(axis=1, where=new != MISSING) < old.sum(axis=1, where=old != MISSING)
    )
    are_unlike = (apart > 0).sum() >= MANY and 4 * fell.sum() > (apart > 0).sum()
    if are_unlike or (len(strange) >= MANY and 2 * len(strange) > cohort.students.height):
        yield Refusal(
            f"{len(strange):,} of these scripts are new, or far from the student's own, so this looks like "
            "another cohort's file. Check it and --year. For so large a change, ingest the cohort again."
        )


def _are_of(other: MarkedStudents, given: MarkedStudents, ids: pl.Series, tolerance: float) -> bool:
    """Whether these scripts come from the other year.

    Most must be within `tolerance` items of that year's script of the same id. The chance that students drawn
    at random would be as close must be under CHANCE.
    """
    columns = [other.items.index(item) for item in given.items]
    sizes = np.bincount(other.students["pattern"].to_numpy(), minlength=len(other.patterns))
    patterns, namesakes, chances = other.patterns[:, columns], other.among(ids), []
    for script, namesake in zip(given.scores(namesakes), other.scores(namesakes)[:, columns], strict=True):
        if (apart := (script != namesake).sum()) <= tolerance:
            chances.append(sizes[(patterns != script).sum(axis=1) <= apart].sum() / sizes.sum())
    return 2 * len(chances) > len(ids) and prod(chances) < CHANCE
