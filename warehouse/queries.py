"""A user's query: run where nothing can be written, and written out as a table, CSV or JSON."""

import csv
import json
import math
import re
from collections.abc import Iterator
from contextlib import redirect_stdout
from datetime import UTC, datetime
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NoReturn, TextIO

import duckdb
from fsspec import AbstractFileSystem

from warehouse.errors import Refusal
from warehouse.readers.names import FORMULA
from warehouse.schema import literal
from warehouse.views import PREFIX

PROTOCOL = "readonly://"
REFUSAL = "Files are read-only here."
TABLE_ROWS = 1000  # by judgement, the most that is of use in a terminal
WIDE = 100_000  # characters: so many that DuckDB cuts no column short
ONLY_READS = "`cogpath sql` only reads: give it a SELECT. `cogpath export` writes files."
FORBIDDEN_FILE = re.compile(r'Cannot access (?:file|directory) "(.+?)" - ')


class ReadOnlyFiles(AbstractFileSystem):  # type: ignore[misc]
    """A file system that only reads, as DuckDB's `allowed_paths` does not: `readonly:///a` is /a."""

    protocol = "readonly"
    root_marker = "/"

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        file = Path(self._strip_protocol(path))
        kind = "directory" if file.is_dir() else "file"
        return {"name": str(file), "size": file.stat().st_size, "type": kind}

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        names = [str(each) for each in Path(self._strip_protocol(path)).iterdir() if each.exists()]
        return list(map(self.info, names)) if detail else names

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(Path(self._strip_protocol(path)).stat().st_mtime, UTC)

    def _open(self, path: str, mode: str = "rb", **_: Any) -> BinaryIO:
        return Path(path).open("rb") if mode == "rb" else self._refuse()

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise PermissionError(REFUSAL)

    mkdir = makedirs = mv = rm = _refuse


def run_query(connection: duckdb.DuckDBPyConnection, query: str, style: str, out: TextIO) -> None:
    """Runs a query, after locking the connection for good to a file system that only reads.

    DuckDB reads a Python file by a seek and then a read, so a second thread could be handed the wrong bytes.
    """
    connection.register_filesystem(ReadOnlyFiles())
    connection.execute(f"""
        set variable {PREFIX} = '{PROTOCOL}'; set allowed_directories = ['{PROTOCOL}/'];
        set threads = 1; set async_threads = 0;
        set enable_external_access = false; set lock_configuration = true
    """)
    while True:
        try:
            return write_rows(connection, query, style, out)
        except duckdb.PermissionException as error:
            query = _rerouted(query, str(error))
        except duckdb.Error as error:
            raise Refusal(_explained(error)) from None


def _rerouted(query: str, refusal: str) -> str:
    """Rewrites the query to read a refused file, such as the user's CSV, from the read-only file system."""
    if (found := FORBIDDEN_FILE.search(refusal)) and "://" not in found[1]:
        path = literal(f"{PROTOCOL}{Path(found[1]).expanduser().resolve()}")
        spellings = (
            re.escape(literal(found[1])),
            f'"{re.escape(found[1])}"',
            rf"(?<=\s){re.escape(found[1])}\b",
        )
        if (rerouted := re.sub("|".join(spellings), lambda _: path, query)) != query:
            return rerouted
    raise Refusal(f"{ONLY_READS} It reads a local file whose path stands whole in the query.") from None


def _explained(error: duckdb.Error) -> str:
    if REFUSAL in str(error) or "read-only" in str(error):
        return ONLY_READS
    if isinstance(error, duckdb.ParserException | duckdb.BinderException | duckdb.CatalogException):
        return f"{error}\n`cogpath sql 'show tables'` lists the views."
    return str(error) + "\n`cogpath verify` says whether it is damaged." * (
        ".parquet" in str(error) and "verify" not in str(error)
    )


def write_rows(connection: duckdb.DuckDBPyConnection, query: str, style: str, out: TextIO) -> None:
    if (result := connection.sql(query)) is None:
        raise Refusal(ONLY_READS)
    if style == "table":
        with redirect_stdout(out):
            result.show(max_rows=TABLE_ROWS, max_width=WIDE, max_col_width=WIDE)
        return
    rows = result.iter_rows()
    rows = chain([*islice(rows, 1)], rows)  # a query that fails at once prints nothing
    if style == "csv":
        lines = (map(as_cell, row) for row in chain([result.columns], rows))
        csv.writer(out, lineterminator="\n").writerows(lines)
    else:
        _write_json(result.columns, rows, out)


def as_cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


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
