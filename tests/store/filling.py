"""Ingests onto a real disk that fills at the last stage, then ever less early. Prints the errors as JSON."""

import gc
import json
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

import duckdb
import pytest

from tests.boards import Board
from tests.exams import DINA_ALONE, write_small_exam
from tests.plain_passes import plain_passes
from tests.shortcuts import brief_chains
from warehouse import catalog, schema
from warehouse.upkeep import damage

STEP = 256 * 1024


def as_analyst(root):
    """A digest of every row of every table's current view."""
    with duckdb.connect(root / "warehouse.duckdb", read_only=True) as connection:
        digests = [f"(select sum(hash(t)) from {table.name} t)" for table in schema.tables()]
        return connection.sql(f"select {', '.join(digests)}").fetchall()


def main(disk, elsewhere):
    board, ballast, messages = Board(disk / "warehouse", (brief_chains, plain_passes)), disk / "ballast", []
    (study := elsewhere / "study.toml").write_text(DINA_ALONE)
    board.ingest(write_small_exam(elsewhere, seed=0), study=study)
    before, correction = as_analyst(board.root), write_small_exam(elsewhere, seed=1)
    build = catalog._build

    def fill():
        ballast.write_bytes(bytes(shutil.disk_usage(disk).free))

    with (
        patch.object(catalog, "_build", lambda *args: (fill(), build(*args))),
        pytest.raises(OSError, match="catalog") as last,
    ):
        board.ingest(correction, study=study)
    messages.append(str(last.value))
    assert as_analyst(board.root) == before
    ballast.unlink()
    shutil.rmtree(board.warehouse.cache)
    fill()
    while True:
        try:
            board.ingest(correction, study=study)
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
    main(*map(Path, sys.argv[1:]))
