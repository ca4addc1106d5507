"""Opening DuckDB so that it downloads nothing, and spills no student data to disk."""

import os
from collections.abc import Sequence
from typing import Any

import duckdb

OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False}
if threads := os.environ.get("COGPATH_THREADS"):
    OFFLINE["threads"] = threads


def in_memory(statements: Sequence[str] = ()) -> duckdb.DuckDBPyConnection:
    """Opens an empty database with no temporary folder, and runs the statements in it."""
    connection = duckdb.connect(config=OFFLINE | {"temp_directory": ""})
    connection.execute(";".join(["set enable_progress_bar = false", *statements]))
    return connection
