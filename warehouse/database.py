"""Opening DuckDB so that it downloads nothing, and spills no student data to disk."""

import os
from collections.abc import Sequence
from typing import Any

import duckdb

OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False}


def in_memory(statements: Sequence[str] = ()) -> duckdb.DuckDBPyConnection:
    """Opens an empty database with no temporary folder, and runs the statements in it."""
    limit = {"threads": threads} if (threads := os.environ.get("COGPATH_THREADS")) else {}
    connection = duckdb.connect(config=OFFLINE | limit | {"temp_directory": ""})
    connection.execute(";".join(["set enable_progress_bar = false", *statements]))
    return connection
