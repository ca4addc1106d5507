"""What a report says beside its figures: findings, and the reasons for nulls.

The stored English is shown for a finding that the catalogue has no sentence for.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from cdm_engine.findings import Finding
from tasks.runtime.stored import StoredRow, grouped
from tasks.wording.findings import SEVERITIES, badness, decode, decode_parameters
from tasks.wording.sentences import Words
from warehouse.migration import older_runs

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
