"""A user's query: checked to be read-only, and written out as a table, CSV or JSON."""

import csv
import json
import math
import re
from collections.abc import Iterator
from contextlib import redirect_stdout
from decimal import Decimal
from typing import Any, TextIO

import duckdb

from warehouse.errors import Refusal

TABLE_ROWS = 1000
WIDE = 100_000
EXPLAIN = re.compile(r"^\s*explain\s+(analy[sz]e\s+)?", re.IGNORECASE)
QUERY = re.compile(r"\(|(pivot|select|from|with)\b", re.IGNORECASE)
FORMULA = re.compile(r"(?![+-][\d.]*$)[=+\-@\t\r]")


def run_query(connection: duckdb.DuckDBPyConnection, query: str, style: str, out: TextIO) -> None:
    try:
        statements = connection.extract_statements(EXPLAIN.sub("", query))
        if not statements or not all(map(_only_reads, statements)):
            raise Refusal("`cogpath sql` only reads: give it a SELECT. `cogpath export` writes files.")
        connection.execute("set lock_configuration = true")
        write_rows(connection.sql(query), style, out)
    except duckdb.Error as error:
        raise Refusal(f"{error}\n`cogpath sql 'show tables'` lists the views.") from None


def write_rows(rows: duckdb.DuckDBPyRelation, style: str, out: TextIO) -> None:
    if style == "table":
        with redirect_stdout(out):
            rows.show(max_rows=TABLE_ROWS, max_width=WIDE, max_col_width=WIDE)
    elif style == "csv":
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow(map(as_cell, rows.columns))
        writer.writerows(map(as_cell, row) for row in _stream(rows))
    else:
        _write_json(rows, out)


def as_cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def _only_reads(statement: duckdb.Statement) -> bool:
    if statement.type.name == "MULTI":  # what a PIVOT turns its statement into, whatever that is
        return bool(QUERY.match(statement.query, duckdb.tokenize(statement.query)[0][0]))
    return statement.type == duckdb.StatementType.SELECT


def _write_json(rows: duckdb.DuckDBPyRelation, out: TextIO) -> None:
    names = rows.project("*").columns  # numbers repeated names, so that no column hides another
    out.write("[")
    for place, row in enumerate(_stream(rows)):
        record = dict(zip(names, map(_as_json, row), strict=True))
        out.write(("," if place else "") + "\n" + json.dumps(record, ensure_ascii=False, default=str))
    out.write("\n]\n")


def _as_json(value: Any) -> Any:
    if isinstance(value, Decimal):
        return float(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _stream(rows: duckdb.DuckDBPyRelation) -> Iterator[tuple[Any, ...]]:
    while batch := rows.fetchmany(10_000):
        yield from batch
