"""Ingests onto a real disk that fills at the last stage, then ever less early. Prints the errors as JSON."""

import gc
import json
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

import duckdb
import pytest

from tests.conftest import Board
from tests.exams import write_small_exam
from tests.remembering import remembering_validations
from warehouse import catalog, schema
from warehouse.upkeep import damage

STEP = 256 * 1024


def as_analyst(root):
    """A digest of every row of every table's current view."""
    with duckdb.connect(root / "warehouse.duckdb", read_only=True) as connection:
        digests = [f"(select sum(hash(t)) from {table.name} t)" for table in schema.tables()]
        return connection.sql(f"select {', '.join(digests)}").fetchall()


def main(disk, elsewhere):
    board, ballast, messages = Board(disk / "warehouse"), disk / "ballast", []
    board.ingest(write_small_exam(elsewhere, seed=0))
    before, correction = as_analyst(board.root), write_small_exam(elsewhere, seed=1)
    build = catalog._build

    def fill():
        ballast.write_bytes(bytes(shutil.disk_usage(disk).free))

    with (
        patch.object(catalog, "_build", lambda *args: (fill(), build(*args))),
        pytest.raises(OSError, match="catalog") as last,
    ):
        board.ingest(correction)
    messages.append(str(last.value))
    assert as_analyst(board.root) == before
    ballast.unlink()
    shutil.rmtree(board.warehouse.cache)
    fill()
    while True:
        try:
            board.ingest(correction)
            break
        except OSError as error:
            messages.append(str(error))
        assert as_analyst(board.root) == before
        assert board.sql("from runs").height == 1
        with ballast.open("r+b") as file:
            file.truncate(ballast.stat().st_size - STEP)
    assert as_analyst(board.root) != before
    assert damage(board.warehouse) == []
    print(json.dumps(messages))


if __name__ == "__main__":
    gc.disable()
    disk, elsewhere = map(Path, sys.argv[1:])
    with remembering_validations():
        main(disk, elsewhere)
