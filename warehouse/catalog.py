"""The SQL views: in memory for our own queries, and in warehouse.duckdb for everyone else's."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import duckdb

from warehouse import schema
from warehouse.errors import Fault
from warehouse.files import replacing
from warehouse.fingerprints import fingerprint
from warehouse.folders import Folder, Scratch, labelled
from warehouse.manifests import Manifest
from warehouse.schema import Relation, Table, View
from warehouse.schema.runs import EVENTS, RUNS
from warehouse.snapshot import RunEntry, Snapshot
from warehouse.store import Warehouse

OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False}
OLDEST_CLIENT = "v1.4.0"


def connect(warehouse: Warehouse) -> duckdb.DuckDBPyConnection:
    """The views over the snapshot as it is now, whatever state the catalog file is in."""
    definitions = _definitions(warehouse, warehouse.snapshot())
    try:
        return _attach(warehouse.catalog_file, definitions) or _in_memory(definitions)
    except (duckdb.IOException, duckdb.InvalidInputException) as error:
        raise Fault(f"{error}\n`cogpath verify` names the files to restore from a backup.") from None


def connect_draft(*folders: Folder, scratch: Scratch | None = None) -> duckdb.DuckDBPyConnection:
    """The views over just these folders, published or not. `runs` and `events` are empty.

    The tables in `scratch` take the place of the folders' own.
    """
    connection = _in_memory([_rows_view("main", RUNS, []), _rows_view("main", EVENTS, [])])
    sources = {}
    for table in schema.tables():
        if scratch and scratch.has(table):
            connection.register(f"scratch_{table.name}", labelled(table, scratch.read(table), scratch.labels))
            sources[table.name] = f"from scratch_{table.name}"
        elif files := [file for each in folders for file in each.files(table)]:
            sources[table.name] = _parquet_query(files)
    return connection.execute(";".join(_views("main", sources)))


def refresh(warehouse: Warehouse) -> None:
    """Rebuilds the catalog file if it is missing, stale, damaged or was moved."""
    if fresh := _attach(warehouse.catalog_file, _definitions(warehouse, warehouse.snapshot())):
        fresh.close()
        return
    with warehouse.lock(), replacing(warehouse.catalog_file) as partial:
        _build(partial, warehouse, warehouse.snapshot())


def repair(warehouse: Warehouse) -> None:
    """`refresh`, for a reader, who may have no right to write here and needs no catalog file."""
    with suppress(OSError):
        refresh(warehouse)


def commit(warehouse: Warehouse, snapshot: Snapshot) -> None:
    """Replaces the snapshot and then the catalog, which is built first in case it fails. Hold the lock."""
    with replacing(warehouse.catalog_file) as partial:
        _build(partial, warehouse, snapshot)
        warehouse.save(snapshot)


def _build(file: Path, warehouse: Warehouse, snapshot: Snapshot) -> None:
    definitions = _definitions(warehouse, snapshot)
    stamp = f"create macro catalog_stamp() as '{fingerprint(definitions)}'"
    config = OFFLINE | {"storage_compatibility_version": OLDEST_CLIENT}
    try:
        with duckdb.connect(file, config=config) as connection:
            connection.execute(";".join(["begin", *definitions, *_comments(), stamp, "commit", "checkpoint"]))
    except (duckdb.OperationalError, duckdb.FatalException, duckdb.InvalidInputException) as error:
        raise OSError(f"The catalog could not be built: {error}") from None
    file.chmod(0o444)  # a client that wrote here would leave a log that fits no later catalog
    Path(f"{warehouse.catalog_file}.wal").unlink(missing_ok=True)


def _attach(catalog: Path, definitions: Sequence[str]) -> duckdb.DuckDBPyConnection | None:
    """The catalog file, if it holds exactly these definitions. That spares reading every file's footer."""
    connection = _in_memory([])
    with suppress(duckdb.Error):
        connection.execute(f"attach {literal(catalog)} as warehouse (read_only); use warehouse")
        if connection.sql("select catalog_stamp()").fetchall() == [(fingerprint(definitions),)]:
            return connection
    connection.close()
    return None


def _in_memory(statements: Sequence[str]) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config=OFFLINE | {"temp_directory": ""})  # no spilling student data to disk
    connection.execute(";".join(["set enable_progress_bar = false", *statements]))
    return connection


def _definitions(warehouse: Warehouse, snapshot: Snapshot) -> list[str]:
    entries = snapshot.entries
    manifests = {entry.location: Manifest.read(warehouse.root / entry.location) for entry in entries}
    runs = [_run_row(run, manifests[run.location]) for run in snapshot.runs]
    statements = ["create schema history"]
    for name, shown in (("main", [entry for entry in entries if entry.is_current]), ("history", entries)):
        files: dict[str, list[Path]] = {}
        for entry in shown:
            for file in manifests[entry.location].files:
                if file.endswith(".parquet"):
                    files.setdefault(file.partition(".")[0], []).append(
                        warehouse.root / entry.location / file
                    )
        statements.append(_rows_view(name, RUNS, runs))
        statements.append(_rows_view(name, EVENTS, [asdict(event) for event in snapshot.events]))
        statements.extend(_views(name, {table: _parquet_query(own) for table, own in files.items()}))
    return statements


def _run_row(run: RunEntry, manifest: Manifest) -> dict[str, Any]:
    return {
        **asdict(run),
        **asdict(manifest),
        "responses_fingerprint": manifest.inputs["responses"],
        "input_fingerprints": json.dumps(manifest.inputs),
        "settings": json.dumps(manifest.settings | {"reports": run.wording}, ensure_ascii=False),
    }


def _views(schema_name: str, sources: Mapping[str, str]) -> Iterator[str]:
    """Unqualified names inside a view mean those of its own schema, so one query serves both schemas."""
    for table in schema.tables():
        yield f"create view {schema_name}.{table.name} as {_table_query(table, sources.get(table.name))}"
    for view in _in_order(schema.views()):
        yield f"create view {schema_name}.{view.name} as select {_selection(view)} from ({view.sql})"


def _table_query(table: Table, source: str | None) -> str:
    return f"select {_selection(table)} {source}" if source else _rows_query(table, [])


def _parquet_query(files: Sequence[Path]) -> str:
    paths = ", ".join(literal(re.sub(r"[*?[]", r"[\g<0>]", str(file))) for file in files)
    return f"from read_parquet([{paths}], union_by_name = true, hive_partitioning = false)"


def _selection(relation: Table | View) -> str:
    names = ", ".join(f'"{column.name}"' for column in relation.all_columns)
    return f"{names}, * exclude ({names})" if relation.open_ended else names


def _in_order(views: Sequence[View]) -> list[View]:
    by_name = {view.name: view for view in views}
    sources = {view.name: re.findall(r"\b(?:from|join)\s+(\w+)", view.sql, re.IGNORECASE) for view in views}
    return [by_name[name] for name in TopologicalSorter(sources).static_order() if name in by_name]


def _rows_view(schema_name: str, relation: Relation, rows: Sequence[Mapping[str, Any]]) -> str:
    return f"create view {schema_name}.{relation.name} as {_rows_query(relation, rows)}"


def _rows_query(relation: Relation, rows: Sequence[Mapping[str, Any]]) -> str:
    columns = relation.all_columns
    if not rows:
        return (
            "select " + ", ".join(f'null::{each.type} as "{each.name}"' for each in columns) + " where false"
        )
    values = ", ".join("(" + ", ".join(literal(row[each.name]) for each in columns) + ")" for row in rows)
    casts = ", ".join(f'col{place}::{each.type} as "{each.name}"' for place, each in enumerate(columns))
    return f"select {casts} from (values {values})"


def _comments() -> Iterator[str]:
    for relation in schema.relations():
        yield f"comment on view {relation.name} is {literal(relation.grain)}"


def literal(value: object) -> str:
    return "null" if value is None else "'" + str(value).replace("'", "''") + "'"
