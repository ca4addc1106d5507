"""What a report says of its standards: whose scale it is on, and who set the cuts and grade boundaries."""

from tasks.reports.contents.results import Results
from tasks.runtime.stored import grouped
from tasks.wording.sentences import marks, number
from warehouse.schema.comparisons import STANDARDS
from warehouse.schema.levels import EQUATED_BOUNDARIES
from warehouse.sittings import split


def scale_note(results: Results) -> str:
    """Says whose standard the mastery and levels are on. It is empty if a report shows neither."""
    t, note, year = results.words, _by_year(results), results.replaced_standard
    return note and t.sentences(
        note,
        t("scale.replaced", year=year) if year else None,
        t("scale.sitting") if split(results.run.exam)[1] else None,
    )


def standard_note(results: Results) -> str:
    """Says whether the board or the model decides what counts as mastery. It is empty without verdicts."""
    t, share = results.words, results.borderline_marks
    if not results.determined:
        return ""
    return t("scale.by_board", share=share) if share else t("scale.by_model")


def order_note(results: Results) -> str:
    """Says that graded skills come in an order only because each has a cut. It is empty otherwise."""
    is_cut = results.mastery_model == "graded" and len(results.determined) > 1
    return results.words("paths.cuts") if is_cut else ""


def grade_note(results: Results) -> str:
    """Where the grade boundaries come from. Empty if the levels are on the ability scale."""
    t, rows = results.words, results.tables[EQUATED_BOUNDARIES]
    stated = (
        t("grades.stated", totals=t.listing(map(marks, results.boundaries)))
        if results.states_boundaries
        else None
    )
    if not rows:
        return stated or ""
    year, totals = rows[0].standard_year, t.listing(marks(row.score_from) for row in rows)
    if rows[0].is_same_paper:
        return t.sentences(stated, t("grades.were" if stated else "grades.kept", year=year, totals=totals))
    earlier = t.listing(marks(row.standard_score_from) for row in rows)
    return t.sentences(
        stated,
        t("grades.would_be" if stated else "grades.equated", year=year, totals=totals, earlier=earlier),
        t("grades.errors", errors=t.listing(number(row.standard_error, 2) for row in rows)),
    )


def _by_year(results: Results) -> str:
    """Names the year that set the scale of each skill, and of the levels, for which None stands."""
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
