"""The statements that define the SQL views. A view that needs a damaged file fails, and no other does."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from warehouse import schema
from warehouse.errors import Damage
from warehouse.folders import Folder
from warehouse.integrity import ADVICE
from warehouse.manifests import MANIFEST, STANDARD, Manifest
from warehouse.rewording import reworded, with_wording
from warehouse.schema import Relation, Table, View, literal
from warehouse.schema.guide import START_HERE, description
from warehouse.schema.runs import EVENTS, RUNS
from warehouse.snapshot import RunEntry, Snapshot
from warehouse.store import Warehouse

PREFIX = "cogpath_file_prefix"  # a connection's variable, which goes before each stored file's path


def definitions(warehouse: Warehouse, snapshot: Snapshot, damaged: Collection[Path] = ()) -> list[str]:
    folders = [warehouse.folder(entry) for entry in snapshot.entries]
    current = [warehouse.folder(entry) for entry in snapshot.entries if entry.is_current]
    manifests = read_manifests(folders)
    own = [(run, manifests.get(warehouse.folder(run).path)) for run in snapshot.runs]
    runs = [_run_row(snapshot, *each) for each in own]
    made = [(run, manifest.settings) for run, manifest in own if manifest]
    events = [asdict(event) for event in snapshot.events]
    statements = ["create schema history"]
    for name, shown in (("main", current), ("history", folders)):
        statements += views(name, reworded(stored_sources(shown, manifests, damaged), made), runs, events)
    return statements


def views(
    schema_name: str,
    sources: Mapping[str, str],
    runs: Sequence[Mapping[str, Any]] = (),
    events: Sequence[Mapping[str, Any]] = (),
) -> Iterator[str]:
    """Unqualified names inside a view mean those of its own schema, so one query serves both schemas."""
    queries = {RUNS.name: _rows_query(RUNS, runs), EVENTS.name: _rows_query(EVENTS, events)}
    for table in schema.tables():
        source = sources.get(table.name)
        queries[table.name] = (
            f"select {_selection(table)} from {_with_added(table, source)}"
            if source
            else _rows_query(table, [])
        )
    for view in _in_order(schema.views()):
        queries[view.name] = f"select {_selection(view)} from ({view.sql})"
    return (f"create view {schema_name}.{name} as {query}" for name, query in queries.items())


def read_manifests(folders: Iterable[Folder]) -> dict[Path, Manifest]:
    """Reads each folder's manifest, and leaves out a damaged one."""
    manifests = {}
    for folder in folders:
        with suppress(Damage):
            manifests[folder.path] = Manifest.read(folder.path)
    return manifests


def stored_sources(
    folders: Sequence[Folder], manifests: Mapping[Path, Manifest], damaged: Collection[Path]
) -> dict[str, str]:
    """Gives the SQL source of each table. A query that excludes a damaged run by its id still works."""
    whole: dict[str, list[Path]] = {}
    failures: dict[str, list[str]] = {}
    for folder in folders:
        for name, file in _tables_in(folder, manifests.get(folder.path)):
            if file in damaged or file.name == MANIFEST:
                failures.setdefault(name, []).append(_failure(folder, file))
            else:
                whole.setdefault(name, []).append(file)
    sources = {name: parquet_source(files) for name, files in whole.items()}
    for table in (table for table in schema.tables() if table.name in failures):
        sound = f"from {sources[table.name]}" if table.name in sources else _rows_query(table, [])
        sources[table.name] = f"({' union all by name '.join([sound, *failures[table.name]])})"
    return sources


def parquet_source(files: Sequence[Path]) -> str:
    paths = ", ".join(literal(re.sub(r"[*?[]", r"[\g<0>]", str(file))) for file in files)
    prefixed = f"[concat(getvariable('{PREFIX}'), path) for path in [{paths}]]"
    return f"read_parquet({prefixed}, union_by_name = true, hive_partitioning = false)"


def _tables_in(folder: Folder, manifest: Manifest | None) -> Iterator[tuple[str, Path]]:
    """Lists a folder's tables and their files. Without a manifest, it may hold any table of its kind."""
    if manifest:
        names = (name for name in manifest.files if name.endswith(".parquet"))
        return ((name.partition(".")[0], folder.path / name) for name in names)
    tables = (table for table in schema.tables() if f"{table.scope}_id" in folder.labels)
    return ((table.name, folder.path / MANIFEST) for table in tables)


def _failure(folder: Folder, file: Path) -> str:
    labels = ", ".join(
        f"{value if isinstance(value, int) else literal(value)} as {name}"
        for name, value in folder.labels.items()
    )
    return f"select {labels} where error({literal(f'{file} is missing or damaged. {ADVICE}')})"


def _run_row(snapshot: Snapshot, run: RunEntry, manifest: Manifest | None) -> dict[str, Any]:
    if manifest is None:
        return dict.fromkeys(column.name for column in RUNS.columns) | vars(run)
    standard = manifest.inputs.get(STANDARD)
    return {
        **vars(run),
        **vars(manifest),
        "standard_run_id": standard,
        "standard_is_replaced": standard and snapshot.is_replaced(standard),
        "responses_fingerprint": manifest.inputs["responses"],
        "input_fingerprints": json.dumps(manifest.inputs),
        "settings": json.dumps(with_wording(run, manifest.settings), ensure_ascii=False),
    }


def _with_added(table: Table, source: str) -> str:
    """Supplies the columns that some of the files lack, or all of them."""
    if not table.added:
        return source
    values = ", ".join(f"coalesce({c.name}, {literal(c.formerly)}) as {c.name}" for c in table.added)
    return f"(select * replace ({values}) from (from {source} union all by name {_rows_query(table, [])}))"


def _selection(relation: Table | View) -> str:
    names = ", ".join(f'"{column.name}"' for column in relation.all_columns)
    return f"{names}, * exclude ({names})" if relation.open_ended else names


def _in_order(views: Sequence[View]) -> list[View]:
    by_name = {view.name: view for view in views}
    sources = {view.name: re.findall(r"\b(?:from|join)\s+(\w+)", view.sql, re.IGNORECASE) for view in views}
    return [by_name[name] for name in TopologicalSorter(sources).static_order() if name in by_name]


def _rows_query(relation: Relation, rows: Sequence[Mapping[str, Any]]) -> str:
    columns = relation.all_columns
    if not rows:
        return (
            "select " + ", ".join(f'null::{each.type} as "{each.name}"' for each in columns) + " where false"
        )
    values = ", ".join("(" + ", ".join(literal(row[each.name]) for each in columns) + ")" for row in rows)
    casts = ", ".join(f'col{place}::{each.type} as "{each.name}"' for place, each in enumerate(columns))
    return f"select {casts} from (values {values})"


def comments(schema_name: str = "main", tables: Collection[str] = ()) -> Iterator[str]:
    """Gives the statements that describe each view and column. `tables` names any that are tables.

    The catalog is rebuilt at every change, so it describes only the columns of the views to start with.
    """
    for relation in schema.relations():
        kind, place = "table" if relation.name in tables else "view", f"{schema_name}.{relation.name}"
        yield f"comment on {kind} {place} is {literal(description(relation))}"
        for column in relation.all_columns if tables or relation.name in START_HERE else ():
            yield f'comment on column {place}."{column.name}" is {literal(column.description)}'
