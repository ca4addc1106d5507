"""What a report says beside its figures: findings, caveats, reasons for nulls, and the standard.

The stored English is shown for a finding that the catalogue has no sentence for.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from cdm_engine.findings import Finding
from tasks.reports.contents.results import ONLY_PASSAGES, Results
from tasks.runtime.stored import StoredRow, grouped
from tasks.wording.findings import SEVERITIES, decode, decode_parameters
from tasks.wording.sentences import Words, marks, number
from warehouse.migration import older_runs
from warehouse.schema.comparisons import STANDARDS
from warehouse.schema.levels import EQUATED_BOUNDARIES
from warehouse.schema.runs import FINDINGS
from warehouse.sittings import split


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
    parameters = decode_parameters(row.parameters)
    english = older_runs.stored_sentence(row.message, parameters, words.skill)
    return _worded([Finding(row.code, parameters=parameters)], english, words)


def reasons(rows: Iterable[StoredRow], words: Words) -> list[str]:
    """Why figures in these rows are null, each reason once."""
    worded = (_worded(decode(row.reason_findings), row.reason, words) for row in rows if row.reason)
    return list(dict.fromkeys(worded))


def _worded(findings: list[Finding], english: str, words: Words) -> str:
    with suppress(KeyError):
        return words.sentences(*map(words.finding, findings))
    return english


EVERYTHING, SKILL, TRUST, NOTHING = "everything", "skill", "trust", "nothing"
BY_TOPIC = {
    **dict.fromkeys(("key", "answers", "settings", "estimation", "results"), EVERYTHING),
    **dict.fromkeys(("pathways", "hierarchy"), "paths"),
    "levels": "levels",
    "groups": "groups",
    "linking": NOTHING,
}
QUALIFYING = (  # notes that are shown as caveats, since they say whom a figure counts or that it is rounded
    "groups.kept",
    "groups.all_kept",
    "groups.rounded",
    "results.amended",
)
HEADLINED = ("skills.not_distinct", "answers.show_nothing", ONLY_PASSAGES)  # the main findings say it


@dataclass(frozen=True)
class Caveat:
    """A warning, with the section of the cohort report whose figures it qualifies."""

    place: str  # a section, or one of the four above
    subject: str
    text: str


def caveats(results: Results) -> list[Caveat]:
    """The run's warnings and qualifying notes.

    Those on an undetermined skill are left out, since it has no figures.
    """
    wanted = (row for row in results.tables[FINDINGS] if row.severity != "info" or row.code in QUALIFYING)
    rows = (row for row in wanted if row.code not in HEADLINED)
    found = (Caveat(_place(row, results), row.subject, plainly(row, results.words)) for row in rows)
    return [
        each for each in dict.fromkeys(found) if each.place != SKILL or each.subject in results.determined
    ]


def doubted(results: Results) -> list[str]:
    """The determined skills that have a warning."""
    return list(dict.fromkeys(each.subject for each in caveats(results) if each.place == SKILL))


def _place(row: StoredRow, results: Results) -> str:
    topic = row.code.partition(".")[0]
    return SKILL if topic == "skills" and row.subject in results.attributes else BY_TOPIC.get(topic, TRUST)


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
