"""What a report says beside its figures: findings, reasons for nulls, and the standard.

The stored English is shown for a finding that the catalogue has no sentence for.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from cdm_engine.findings import Finding
from tasks.reports.contents.results import Results
from tasks.runtime.stored import StoredRow, grouped
from tasks.wording.findings import SEVERITIES, badness, decode, decode_parameters
from tasks.wording.sentences import Words, marks, number
from warehouse.migration import older_runs
from warehouse.schema.comparisons import STANDARDS
from warehouse.schema.levels import EQUATED_BOUNDARIES
from warehouse.sittings import split

MOST_OF_A_KIND = 2  # findings that are each given in full; by judgement


@dataclass(frozen=True)
class Note:
    severity: str
    subject: str
    text: str

    @property
    def is_warning(self) -> bool:
        return self.severity != "info"


def notes(rows: Iterable[StoredRow], words: Words) -> list[Note]:
    """Words a table of findings: errors and warnings first, and otherwise as stored."""
    told = (Note(row.severity, row.subject, _message(row, words)) for row in rows)
    return sorted(told, key=lambda note: SEVERITIES.index(note.severity))


def plainly(row: StoredRow, words: Words) -> str:
    """A finding's plain version, for a reader who is no statistician, if the catalogue has one."""
    with suppress(KeyError):
        return words(f"plain.{row.code}", **decode_parameters(row.parameters))
    return _message(row, words)


def _message(row: StoredRow, words: Words) -> str:
    finding = _finding(row)
    return _worded([finding], older_runs.stored_sentence(row.message, finding.parameters, words.skill), words)


def _finding(row: StoredRow) -> Finding:
    return Finding(row.code, row.severity, row.subject, decode_parameters(row.parameters))


def _named(row: StoredRow) -> str | None:
    """`item` or `attribute`, if the finding is about a single one."""
    parameters = _finding(row).parameters
    return next((kind for kind in ("item", "attribute") if parameters.get(kind) == row.subject), None)


def _gathered(rows: Iterable[StoredRow]) -> list[list[StoredRow]]:
    """The findings on each item or attribute together, the most pressing first. Any other stands alone."""
    return list(grouped(rows, lambda row: (kind, row.subject) if (kind := _named(row)) else row).values())


def most_pressing(rows: Iterable[StoredRow]) -> list[StoredRow]:
    """The findings, with only the first on each item or attribute."""
    return [own[0] for own in _gathered(rows)]


def worst_rows(rows: Iterable[StoredRow]) -> list[StoredRow]:
    return sorted(rows, key=lambda row: badness(_finding(row)), reverse=True)


def condensed(
    rows: Iterable[StoredRow], words: Words, word: Callable[[StoredRow, Words], str] = _message
) -> list[Note]:
    """Words findings briefly: one on each item or attribute, and of many of a kind only the worst in full."""
    told = []
    for own in map(
        worst_rows, grouped(most_pressing(rows), lambda row: row.code if _named(row) else row).values()
    ):
        shown = [Note(row.severity, row.subject, word(row, words)) for row in own]
        if len(own) > MOST_OF_A_KIND:
            others = [
                words.skill(row.subject) if _named(row) == "attribute" else row.subject for row in own[1:]
            ]
            shown = [
                replace(shown[0], text=words.sentences(shown[0].text, words("page.likewise", names=others)))
            ]
        told += shown
    return told


def by_subject(rows: Iterable[StoredRow], words: Words) -> list[Note]:
    """Words every finding in full. Those on one item or attribute make one paragraph."""
    return [
        Note(own[0].severity, own[0].subject, words.sentences(*(_message(row, words) for row in own)))
        for own in _gathered(rows)
    ]


def reasons(rows: Iterable[StoredRow], words: Words) -> list[str]:
    """Why figures in these rows are null, each reason once."""
    worded = (_worded(decode(row.reason_findings), row.reason, words) for row in rows if row.reason)
    return list(dict.fromkeys(worded))


def _worded(findings: list[Finding], english: str, words: Words) -> str:
    with suppress(KeyError):
        return words.sentences(*map(words.finding, findings))
    return english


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
    """Graded skills come in an order only because each has a cut."""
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
