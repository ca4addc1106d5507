"""Stored findings and reasons, in a reader's language.

The stored English stands where no code was stored, or where a later catalogue has no sentence for it.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from cdm_engine.findings import Finding
from tasks.reports.findings import SEVERITIES, decode, decode_parameters
from tasks.reports.rows import Row
from tasks.reports.wording import Words


@dataclass(frozen=True)
class Note:
    severity: str
    subject: str
    text: str

    @property
    def is_warning(self) -> bool:
        return self.severity != "info"


def notes(rows: Iterable[Row], words: Words) -> list[Note]:
    """From a table of findings: warnings first, and otherwise as stored."""
    told = (Note(row.severity, row.subject, _message(row, words)) for row in rows)
    return sorted(told, key=lambda note: SEVERITIES.index(note.severity))


def _message(row: Row, words: Words) -> str:
    if row.code is None:
        return str(row.message)
    return _worded([Finding(row.code, parameters=decode_parameters(row.parameters))], row.message, words)


def reasons(rows: Iterable[Row], words: Words) -> list[str]:
    """Why figures in these rows are null, each reason once."""
    return list(dict.fromkeys(_reason(row, words) for row in rows if row.reason))


def _reason(row: Row, words: Words) -> str:
    if row.reason_findings is None:
        return str(row.reason)
    return _worded(decode(row.reason_findings), row.reason, words)


def _worded(findings: list[Finding], english: str, words: Words) -> str:
    with suppress(KeyError):
        return words.sentences(*map(words.finding, findings))
    return english
