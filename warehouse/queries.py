"""A user's query: checked to be read-only, and written out as a table, CSV or JSON."""

import csv
import json
import math
import re
from collections.abc import Iterator
from contextlib import redirect_stdout
from decimal import Decimal
from itertools import chain
from typing import Any, TextIO

import duckdb

from warehouse.errors import Refusal

TABLE_ROWS = 1000
WIDE = 100_000
EXPLAIN = re.compile(r"^\s*explain\s+(analy[sz]e\s+)?", re.IGNORECASE)
QUERY = re.compile(r"(?>\s|--[^\n]*|/\*.*?\*/)*+(\(|(pivot|select|from|with)\b)", re.IGNORECASE | re.DOTALL)
FORMULA = re.compile(r"(?![+-][\d.]*$)[=+\-@\t\r]")


def run_query(connection: duckdb.DuckDBPyConnection, query: str, style: str, out: TextIO) -> None:
    try:
        statements = connection.extract_statements(EXPLAIN.sub("", query))
        if not statements or not all(map(_only_reads, statements)):
            raise Refusal("`cogpath sql` only reads: give it a SELECT. `cogpath export` writes files.")
        connection.execute("set lock_configuration = true")
        write_rows(connection, query, style, out)
    except duckdb.Error as error:
        raise Refusal(f"{error}\n`cogpath sql 'show tables'` lists the views.") from None


def write_rows(connection: duckdb.DuckDBPyConnection, query: str, style: str, out: TextIO) -> None:
    if style == "table":
        with redirect_stdout(out):
            connection.sql(query).show(max_rows=TABLE_ROWS, max_width=WIDE, max_col_width=WIDE)
        return
    names = [name for name, *_ in connection.execute(query).description]
    rows = chain.from_iterable(iter(lambda: connection.fetchmany(10_000), []))
    if style == "csv":
        csv.writer(out, lineterminator="\n").writerows(map(as_cell, row) for row in chain([names], rows))
    else:
        _write_json(names, rows, out)


def as_cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def _only_reads(statement: duckdb.Statement) -> bool:
    if statement.type.name == "MULTI":  # what a PIVOT turns its statement into, whatever that is
        return bool(QUERY.match(statement.query))
    return statement.type == duckdb.StatementType.SELECT


def _write_json(names: list[str], rows: Iterator[tuple[Any, ...]], out: TextIO) -> None:
    if len(set(names)) < len(names):
        raise Refusal("JSON needs a different name for each column. Name them with AS.")
    out.write("[")
    for place, row in enumerate(rows):
        record = dict(zip(names, map(_as_json, row), strict=True))
        out.write(("," if place else "") + "\n" + json.dumps(record, ensure_ascii=False, default=str))
    out.write("\n]\n")


def _as_json(value: Any) -> Any:
    if isinstance(value, Decimal):
        return float(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
