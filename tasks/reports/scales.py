"""Whose standard a run's mastery and levels are on: what must be said wherever they are shown."""

from tasks.reports.results import Results
from tasks.reports.rows import grouped
from warehouse.schema.comparisons import STANDARDS
from warehouse.sittings import split


def scale_note(results: Results) -> str:
    """For the cohort, class and student reports. Empty if they show neither mastery nor levels."""
    note, (_, sitting) = _by_year(results), split(results.run.exam)
    return results.words.sentences(note, results.words("scale.sitting")) if note and sitting else note


def _by_year(results: Results) -> str:
    t, year = results.words, results.run.year
    bases = {row.attribute: row.base_year for row in results.tables[STANDARDS]}
    shown: list[str | None] = [*results.determined]
    if results.has_levels and not results.study["levels"].get("boundaries"):
        shown.append(None)
    by_base = grouped(shown, lambda name: bases.get(name, year))
    if len(by_base) == 1:
        [base] = by_base
        return t("scale.own" if base == year else "scale.linked", year=base)
    return t.sentences(
        *(
            t("scale.some_own" if base == year else "scale.some_linked", year=base, names=names)
            for base, own in sorted(by_base.items())
            for names in [[t.skill(name) if name else t("scale.levels") for name in own]]
        )
    )
