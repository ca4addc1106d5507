import json
import os
import subprocess
import sys

import pytest

from tests.plain_passes import plain_passes
from tests.shortcuts import brief_chains
from tests.store.make_format_fixture import answer, extract
from warehouse import schema

RELEASED = [1]  # formats
OLD_CLIENT = """if True:
    import duckdb, json, sys
    connection = duckdb.connect(sys.argv[1], read_only=True)
    counts = [len(connection.execute(f"from {view}").fetchall()) for view in sys.argv[2:]]
    print(json.dumps([duckdb.__version__, counts]))
"""


@pytest.fixture(params=RELEASED)
def stored(request, new_board, tmp_path):
    return new_board(extract(request.param, tmp_path), (brief_chains, plain_passes))


def test_a_warehouse_of_each_format_gives_the_answers_it_gave(stored):
    assert stored.cli("verify").exit_code == stored.cli("runs").exit_code == 0
    for query, rows in json.loads((stored.root / "answers.json").read_text()).items():
        assert answer(stored, query) == rows, query


def test_a_warehouse_of_each_format_takes_a_rollback_and_a_new_year(stored, small_exam):
    assert stored.cli("rollback", "--year", 2021).exit_code == 0
    stored.ingest(small_exam(seed=9), year=2022)
    assert answer(stored, "select distinct year from knowledge_states") == [[2020], [2021], [2022]]


def test_a_duckdb_1_5_client_reads_every_view(stored):
    if not (client := os.environ.get("OLD_DUCKDB")):
        advice = "pip install --target DIR 'duckdb==1.5.*', and set OLD_DUCKDB to DIR"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(advice)
    stored.cli("runs")  # builds the catalog
    views = [f"{name}.{relation.name}" for name in ("main", "history") for relation in schema.relations()]
    command = [sys.executable, "-c", OLD_CLIENT, stored.warehouse.catalog_file, *views]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": client}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    version, counts = json.loads(done.stdout)
    assert version.startswith("1.5.")
    assert counts == list(
        stored.sql("select " + ", ".join(f"(select count(*) from {v})" for v in views)).row(0)
    )
