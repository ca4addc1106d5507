"""Converts a step's rows for storing. A reason is stored twice: as coded findings, and in English."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import polars as pl

from cdm_engine.findings import Finding
from tasks.runtime.steps import Outputs
from tasks.wording.findings import decode, decode_parameters, encode, encode_parameters
from tasks.wording.sentences import Words
from warehouse.folders import Folder, Rows, conform
from warehouse.readers.names import fold
from warehouse.schema import Table
from warehouse.schema.declarations import CODED

Row = dict[str, Any]  # by column
Reason = Finding | Sequence[Finding | None] | None


class _Names(dict[str, str]):
    """The board's names by attribute. Headings match loosely, as the study may spell them differently."""

    def get(self, attribute: str, default: Any = None, /) -> Any:
        return next((name for own, name in self.items() if fold(own) == fold(attribute)), default)


def english(names: Mapping[str, str]) -> Words:
    """The words for stored sentences: English, with the board's names for its attributes."""
    return Words("en", skills=_Names(names))


def coded(reason: Reason) -> str | None:
    findings = [reason] if isinstance(reason, Finding) else [each for each in reason or () if each]
    return encode(findings) if findings else None


def as_frame(table: Table, rows: Rows) -> pl.DataFrame:
    """The rows as a frame of the table's columns.

    In a column of reasons, rows give a `Reason` and a frame gives it `coded`. Its English is left null.
    """
    if not table.worded or not len(rows):
        return conform(table, rows)
    if isinstance(rows, Mapping):
        rows = {**rows, **{name: coded_column(rows[name]) for name in table.worded}}
    elif isinstance(rows, Sequence):
        records = [row if isinstance(row, Mapping) else vars(row) for row in rows]
        rows = [{**row, **{name: coded(row[name]) for name in table.worded}} for row in records]
    frame = pl.DataFrame(rows, infer_schema_length=None, nan_to_null=True)
    frame = frame.rename({name: name + CODED for name in table.worded})
    return conform(table, frame.with_columns(**dict.fromkeys(table.worded)))


def worded(table: Table, frame: pl.DataFrame, words: Words) -> pl.DataFrame:
    for name in table.worded:
        codes = frame[name + CODED]
        texts = {
            each: words.sentences(*map(words.finding, decode(each))) for each in codes.drop_nulls().unique()
        }
        frame = frame.with_columns(codes.replace(texts).alias(name))
    return frame


def parts(table: Table, rows: "Rows | Iterator[Rows]") -> Iterator[pl.DataFrame]:
    """The rows as one frame or several. A step may give a large table as an iterator over its parts."""
    return (as_frame(table, part) for part in (rows if isinstance(rows, Iterator) else [rows]))


def tables_of(outputs: Outputs) -> Iterator[tuple[Table, pl.DataFrame]]:
    """The tables that a step yields when it is called as a plain function."""
    for output in outputs:
        if not isinstance(output, Finding) and isinstance(table := output[0], Table):
            yield table, pl.concat([conform(table, []), *parts(table, output[1])])


def store(folder: Folder, table: Table, rows: Rows, words: Words) -> None:
    folder.write(table, worded(table, as_frame(table, rows), words))


def finding_row(finding: Finding, words: Words) -> dict[str, Any]:
    return {
        "severity": finding.severity,
        "subject": finding.subject,
        "message": words.finding(finding),
        "code": finding.code,
        "parameters": encode_parameters(finding),
    }


def findings_in(rows: pl.DataFrame) -> list[Finding]:
    """The reverse of `finding_row`."""
    return [
        Finding(code=code, severity=severity, subject=subject, parameters=decode_parameters(parameters))
        for code, severity, subject, parameters in rows["code", "severity", "subject", "parameters"].rows()
    ]


def coded_column(reasons: Iterable[Reason]) -> pl.Series:
    """Codes a column of reasons. Each distinct one is coded once, as millions of item pairs share a few."""
    distinct = {id(reason): reason for reason in reasons}
    code = cache(lambda key: coded(distinct[key]))
    return pl.Series([code(id(reason)) for reason in reasons], dtype=pl.String)
