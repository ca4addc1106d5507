"""Stored findings and reasons, in a reader's language.

The stored English stands where no code was stored, or where a later catalogue has no sentence for it.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from cdm_engine.findings import Finding
from tasks.runtime.tables import Row
from tasks.wording.findings import SEVERITIES, decode, decode_parameters
from tasks.wording.sentences import Words

CODE = re.compile(r"\b\w*\d\w*\b")  # 0.1.0 wrote attributes by heading. One with a digit is no ordinary word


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


def plainly(row: Row, words: Words) -> str:
    """For a reader who has no use for statistics or views, where the catalogue has such a sentence."""
    with suppress(KeyError):
        if row.code:
            return words(f"plain.{row.code}", **decode_parameters(row.parameters))
    return _message(row, words)


def _message(row: Row, words: Words) -> str:
    if row.code is None:
        return CODE.sub(lambda heading: words.skill(heading[0]), row.message)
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
