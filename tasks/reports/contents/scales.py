"""Whose standard a run's mastery and levels are on: what must be said wherever they are shown."""

from tasks.reports.contents.results import Results
from tasks.runtime.tables import grouped
from tasks.wording.sentences import marks, number
from warehouse.schema.comparisons import STANDARDS
from warehouse.schema.levels import EQUATED_BOUNDARIES
from warehouse.sittings import split


def scale_note(results: Results) -> str:
    """For the cohort, class and student reports. Empty if they show neither mastery nor levels."""
    t, note, year = results.words, _by_year(results), results.replaced_standard
    return note and t.sentences(
        note,
        t("scale.replaced", year=year) if year else None,
        t("scale.sitting") if split(results.run.exam)[1] else None,
    )


def grade_note(results: Results) -> str:
    """Where the grade boundaries come from. Empty if the levels are on the ability scale."""
    t, rows = results.words, results.tables[EQUATED_BOUNDARIES]
    stated = (
        t("grades.stated", totals=[*map(marks, results.boundaries)]) if results.states_boundaries else None
    )
    if not rows:
        return stated or ""
    year, totals = rows[0].standard_year, [marks(row.score_from) for row in rows]
    if rows[0].is_same_paper:
        return t.sentences(stated, t("grades.were" if stated else "grades.kept", year=year, totals=totals))
    earlier = [marks(row.standard_score_from) for row in rows]
    return t.sentences(
        stated,
        t("grades.would_be" if stated else "grades.equated", year=year, totals=totals, earlier=earlier),
        t("grades.errors", errors=[number(row.standard_error, 2) for row in rows]),
    )


def _by_year(results: Results) -> str:
    t, year = results.words, results.run.year
    bases = {row.attribute: row.base_year for row in results.tables[STANDARDS]}
    shown: list[str | None] = [*results.determined]
    has_own_cuts = results.study["levels"].get("cuts") and bases.get(None, year) != year
    if results.has_levels and not (results.states_boundaries or has_own_cuts):
        shown.append(None)
    by_base = grouped(shown, lambda name: bases.get(name, year))
    if len(by_base) == 1 and None in shown:
        [base] = by_base
        return t("scale.own" if base == year else "scale.linked", year=base)
    return t.sentences(
        *(
            t("scale.some_own" if base == year else "scale.some_linked", year=base, names=names)
            for base, own in sorted(by_base.items())
            for names in [[t.skill(name) if name else t("scale.levels") for name in own]]
        )
    )
