"""The SQL views: in memory for our own queries, and in warehouse.duckdb for everyone else's."""

import errno
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import duckdb

from warehouse import schema, views
from warehouse.database import OFFLINE, in_memory
from warehouse.errors import system_error
from warehouse.files import replacing
from warehouse.fingerprints import fingerprint
from warehouse.folders import Folder, Scratch, labelled
from warehouse.integrity import damaged_files
from warehouse.schema import literal
from warehouse.snapshot import Snapshot
from warehouse.store import Warehouse

T = TypeVar("T")

OLDEST_CLIENT = "v1.4.0"  # the oldest DuckDB that must be able to open the catalog and exports
STORAGE_FAULTS = (duckdb.OperationalError, duckdb.FatalException, duckdb.InvalidInputException)


def connect(warehouse: Warehouse) -> duckdb.DuckDBPyConnection:
    """Opens the views over the snapshot as it is now, whatever state the catalog file is in."""

    def opened(definitions: Sequence[str]) -> duckdb.DuckDBPyConnection:
        return _attach(warehouse.catalog_file, definitions) or in_memory(definitions)

    return _despite_damage(opened, warehouse, warehouse.snapshot())


def connect_draft(*folders: Folder, scratch: Scratch | None = None) -> duckdb.DuckDBPyConnection:
    """Opens the views over just these folders, published or not. `runs` and `events` are empty.

    The tables in `scratch` take the place of the folders' own.
    """
    connection, sources = in_memory(), {}
    for table in schema.tables():
        if scratch and scratch.has(table):
            sources[table.name] = f"scratch_{table.name}"
            connection.register(sources[table.name], labelled(table, scratch.read(table), scratch.labels))
        elif files := [file for each in folders for file in each.files(table)]:
            sources[table.name] = views.parquet_source(files)
    return connection.execute(";".join(views.views("main", sources)))


def connect_stored(*folders: Folder) -> duckdb.DuckDBPyConnection:
    """Opens the views over just these sealed folders, after checking their files."""
    damaged = damaged_files(*(folder.path for folder in folders))
    sources = views.stored_sources(folders, views.read_manifests(folders), damaged)
    return in_memory(list(views.views("main", sources)))


def refresh(warehouse: Warehouse) -> None:
    """Rebuilds the catalog file if it is missing, stale, damaged or was moved."""
    if fresh := _attach(warehouse.catalog_file, views.definitions(warehouse, warehouse.snapshot())):
        fresh.close()
        return
    with warehouse.lock(), replacing(warehouse.catalog_file) as file:
        _despite_damage(partial(_build, file), warehouse, warehouse.snapshot())
        _drop_log(warehouse)


def repair(warehouse: Warehouse) -> None:
    """Refreshes the catalog file if it can. A reader may have no right to write, and needs no such file."""
    with suppress(OSError):
        refresh(warehouse)


def commit(warehouse: Warehouse, snapshot: Snapshot) -> None:
    """Replaces the snapshot and then the catalog, which is built first in case it fails. Hold the lock."""
    with replacing(warehouse.catalog_file) as file:
        _despite_damage(partial(_build, file), warehouse, snapshot)
        _drop_log(warehouse)
        warehouse.save(snapshot)


def _despite_damage(make: Callable[[Sequence[str]], T], warehouse: Warehouse, snapshot: Snapshot) -> T:
    """If the views cannot be made, the checksums tell damage from a fault of the storage, which may pass."""
    try:
        try:
            return make(views.definitions(warehouse, snapshot))
        except duckdb.Error:
            if damaged := damaged_files(*(warehouse.root / each for each in snapshot.locations())):
                return make(views.definitions(warehouse, snapshot, damaged))
            raise
    except STORAGE_FAULTS as error:
        number = system_error(error, errno.errorcode) or errno.EIO  # it says whether to try again
        raise OSError(number, f"The catalog could not be built: {error}") from None


def _build(file: Path, definitions: Sequence[str]) -> None:
    stamp = f"create macro catalog_stamp() as '{fingerprint(definitions)}'"
    statements = ["begin", *definitions, *views.comments(), stamp, "commit", "checkpoint"]
    config: dict[str, Any] = {"storage_compatibility_version": OLDEST_CLIENT, "threads": 1}  # more slow it
    with duckdb.connect(file, config=OFFLINE | config) as connection:
        connection.execute(";".join(statements))
    file.chmod(0o444)


def _drop_log(warehouse: Warehouse) -> None:
    """A client that wrote to the catalog, in spite of its mode, left a log that fits no later one."""
    Path(f"{warehouse.catalog_file}.wal").unlink(missing_ok=True)


def _attach(catalog: Path, definitions: Sequence[str]) -> duckdb.DuckDBPyConnection | None:
    """Attaches the catalog file if it holds exactly these definitions, to spare reading every footer."""
    connection = in_memory()
    with suppress(duckdb.Error):
        connection.execute(f"attach {literal(catalog)} as warehouse (read_only); use warehouse")
        if connection.sql("select catalog_stamp()").fetchall() == [(fingerprint(definitions),)]:
            return connection
    connection.close()
    return None
