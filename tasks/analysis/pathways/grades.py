"""Grades on the total score. A linked year keeps the boundaries of the same paper, or else equates them."""

from typing import Annotated, NamedTuple

import numpy as np
import polars as pl

from cdm_engine import Fit2PL, fit_2pl
from cdm_engine.arrays import FloatArray
from cdm_engine.linking.equating import Equated, Equating, Form, ItemMarks, link_error
from cdm_engine.pathways import level_of
from tasks.analysis.models.fits import AbilityFit
from tasks.analysis.models.linked_runs import ItemLabels, LinkableRun, TheLink, shared_anchors
from tasks.analysis.models.standard import OwnCalibration, TheStandard
from tasks.intake.calibration import EXPORTED, ExportedPaper
from tasks.intake.scores import DECIMALS, CohortMarks, Marks, cohort_marks
from tasks.intake.years import EarlierYears
from tasks.runtime.steps import ExamYear, Outputs, Setting, step
from warehouse.errors import Refusal
from warehouse.readers.names import listing
from warehouse.schema.comparisons import DECLARED_ANCHORS
from warehouse.schema.levels import EQUATED_BOUNDARIES, SCORE_CONVERSIONS

# Expected students: a mark that no more would earn may be absent from a cohort by chance. At five, the
# Poisson probability that nobody earns it is under 1%.
UNSEEN = 5

StatedBoundaries = Annotated[tuple[float, ...], Setting("levels.boundaries")]
StatedCuts = Annotated[tuple[float, ...], Setting("levels.cuts")]


class Grading(NamedTuple):
    """How the standard's year was graded on the total score."""

    year: int
    boundaries: FloatArray  # empty if it was not graded on totals
    unrounded: FloatArray | None  # of equated boundaries, so that rounding does not add up over the years
    is_same_paper: bool
    marks: Marks | None  # an exported calibration has none


def earlier_grading(
    standard: TheStandard,
    earlier: EarlierYears,
    marks: CohortMarks,
    declared: Annotated[pl.DataFrame, DECLARED_ANCHORS],
    year: ExamYear,
    stated: StatedBoundaries,
    cuts: StatedCuts,
    exported: Annotated[ExportedPaper | None, EXPORTED] = None,
) -> Grading | None:
    """The standard's grading, or None unless this year has a standard and is graded on totals."""
    if not standard or cuts or not (stated or len(standard.boundaries)):
        return None
    if exported:
        is_same = set(exported.items) == set(marks.maxima) and not any(
            _lies_outside(marks, item, exported.ranges[item], marks.students.sum()) for item in marks.maxima
        )
        is_same &= not exported.is_given_whole or _most_given(marks) == len(marks.maxima)
        return Grading(standard.year, standard.boundaries, None, is_same, None)
    run = next(LinkableRun(each.folder) for each in earlier if each.calibration_id == standard.run_id)
    own, equated = run.derive(cohort_marks), run.read(EQUATED_BOUNDARIES)["unrounded"]
    names = shared_anchors(
        ItemLabels.of(run.year, own.maxima, run.read(DECLARED_ANCHORS)),
        ItemLabels.of(year, marks.maxima, declared),
    )
    is_same = len(names) == len(own.maxima) == len(marks.maxima) and _most_given(own) == _most_given(marks)
    is_same &= not any(
        _lies_outside(marks, item, own.range_of(before), own.students.sum())
        or _lies_outside(own, before, marks.range_of(item), marks.students.sum())
        for item, before in names.items()
    )
    was_equated = not (run.study.levels.boundaries or equated.is_empty() or equated.has_nulls())
    return Grading(run.year, standard.boundaries, equated.to_numpy() if was_equated else None, is_same, own)


def _most_given(marks: Marks) -> int:
    """The largest number of items that any one student was given."""
    return int(marks.is_given(marks.maxima).sum(axis=1).max())


def _lies_outside(marks: Marks, item: str, seen: tuple[float, float], students: float) -> bool:
    """Whether an item's marks fall outside the range `seen` in a cohort of `students`, too often for chance.

    That range holds only the marks that somebody earned, so a rare mark beyond it does not show a new marking
    scheme.
    """
    lowest, highest = marks.range_of(item)
    if seen[0] <= lowest and highest <= seen[1]:
        return False
    own = marks.of(item)
    return bool(np.average((own < seen[0]) | (own > seen[1]), weights=marks.students) * students > UNSEEN)


EarlierGrading = Annotated[Grading | None, earlier_grading]


def equating(
    grading: EarlierGrading,
    standard: TheStandard,
    link: TheLink,
    own: OwnCalibration,
    marks: CohortMarks,
    ability: AbilityFit,
) -> Equating | None:
    """The equating of the two papers' totals. It is None for the same paper, or for unlinked abilities."""
    if not (grading and grading.marks and standard and link and link.scale) or grading.is_same_paper:
        return None
    forms = _form(grading.marks, standard.calibration.abilities), _form(marks, ability)
    return Equating(
        *forms, ability.means[0], ability.deviations[0], link_error(standard.calibration, own, link)
    )


def _form(marks: Marks, ability: Fit2PL) -> Form:
    """A paper as equating needs it.

    Items that count towards the total but are outside the 2PL are fitted with the others held.
    """
    if len(marks.maxima) > len(ability.items):
        everything = {**marks.pooled(list(marks.maxima)).categories, **ability.categories}
        ability = fit_2pl(marks.pooled(list(everything), everything), start=ability, fixed=ability.items)
    items = {}
    for item, categories in ability.categories.items():
        students = np.bincount(marks.symbols[item], marks.weights, len(marks.scales[item])).astype(float)
        items[item] = ItemMarks.of(marks.scales[item], students, categories)
    return Form(ability, items, marks.is_given(items), marks.weights)


@step("Setting the grade boundaries", EQUATED_BOUNDARIES, SCORE_CONVERSIONS)
def set_grades(
    marks: CohortMarks,
    stated: StatedBoundaries,
    names: Annotated[tuple[str, ...], Setting("levels.names")],
    grading: EarlierGrading,
    equating: Annotated[Equating | None, equating],
) -> Outputs:
    """Boundaries that the study states take precedence. The equated ones are recorded in either case."""
    if stated and stated[-1] > (most := marks.totals().possible.max()):
        raise Refusal(
            f"`boundaries` under [levels] go up to {stated[-1]:g}, but the paper is out of {most:g}."
        )
    rows = _equated_boundaries(grading, equating) if grading and len(grading.boundaries) else None
    equated = None if rows is None else rows["score_from"].to_numpy()
    if grading and not stated:
        _check_equated(grading, equated, equating)
    boundaries = np.array(stated) if stated else equated
    if grading and boundaries is not None and names and len(names) != len(boundaries) + 1:
        raise Refusal(
            f"This year keeps the {len(boundaries) + 1} grades of {grading.year}, but `names` under [levels] "
            f"has {len(names)}. Name each grade, or state `boundaries`."
        )
    yield EQUATED_BOUNDARIES, [] if rows is None else rows
    is_same = bool(grading and grading.is_same_paper)
    yield (
        SCORE_CONVERSIONS,
        [] if boundaries is None else _conversions(marks, boundaries, equated, equating, is_same),
    )


def _check_equated(grading: Grading, equated: FloatArray | None, equating: Equating | None) -> None:
    graded, advice = f"{grading.year} was graded on the total score.", "State `boundaries` under [levels]"
    if equated is None:
        raise Refusal(
            f"{graded} This is another paper, and its boundaries cannot be equated: that takes three stable "
            f"anchors, and the earlier year's scripts. {advice}"
            + (", or set `base_year` under [linking] to start a new standard." if grading.marks else ".")
        )
    if equating and not (np.diff([equating.later.totals[0], *equated]) > 0).all():
        raise Refusal(
            f"{graded} Equated to this paper, its boundaries are {listing(map('{:g}'.format, equated))}, "
            f"so no total would earn some of the grades. {advice}."
        )


def _equated_boundaries(grading: Grading, equating: Equating | None) -> pl.DataFrame | None:
    earlier = grading.boundaries
    if grading.is_same_paper:
        rounded, unrounded, errors = earlier, grading.unrounded, np.zeros(len(earlier))
    elif equating:
        least = equating.earlier.unit * np.ceil((earlier / equating.earlier.unit).round(DECIMALS))
        unrounded, errors = equating.boundaries(least if grading.unrounded is None else grading.unrounded)
        totals = equating.later.totals
        rounded = totals[np.abs(unrounded[:, None] - totals).argmin(axis=1)]
    else:
        return None
    return pl.DataFrame(
        {
            "level": np.arange(len(earlier)) + 2,
            "score_from": rounded,
            "unrounded": unrounded,
            "standard_error": errors,
            "standard_year": grading.year,
            "standard_score_from": earlier,
            "is_same_paper": grading.is_same_paper,
        }
    )


def _conversions(
    marks: Marks, boundaries: FloatArray, equated: FloatArray | None, equating: Equating | None, is_same: bool
) -> pl.DataFrame:
    """The level and equated total of each whole number of marks, and of any other total that occurs."""
    earned, possible = marks.totals()
    totals = np.union1d(np.arange(np.floor(possible.max()) + 1), earned)
    equivalents = (
        equating.to_earlier(totals) if equating else Equated(totals, 0 * totals) if is_same else None
    )
    return pl.DataFrame(
        {
            "total_score": totals,
            "ability_level": level_of(boundaries, totals),
            "equated_total": equivalents and equivalents.totals,
            "standard_error": equivalents and equivalents.errors,
            "equated_level": None if equated is None else level_of(equated, totals),
        }
    )
