"""A product of another kind, with personal columns, inherits publishing, rollback, erasure and pruning."""

from dataclasses import replace

import pytest

from warehouse import schema
from warehouse.publishing import Product, Publisher
from warehouse.schema import STUDENT_ID, Table
from warehouse.schema.inputs import STUDENTS

STAYERS = Table(name="stayers", scope="roll", grain="", columns=(replace(STUDENT_ID, name="pupil"),))


def write_roll(warehouse, runs, roll):
    ids = set.intersection(*(set(run.read(STUDENTS)["student_id"]) for run in runs))
    roll.write(STAYERS, {"pupil": sorted(ids)})


@pytest.fixture
def store(store_at, monkeypatch):
    relations = (*schema.relations(), STAYERS)
    monkeypatch.setattr(schema, "relations", lambda: relations)
    monkeypatch.setattr(schema, "product_kinds", lambda: ["comparison", "roll"])
    store = store_at()
    roll = Product("roll", lambda snapshot, exam: snapshot.current_runs(exam), write_roll)
    store.publisher = Publisher(store.warehouse, [*store.publisher.products, roll])
    store.add("ann", "bo", "cy")
    store.add("ann", "bo", year=2021)
    store.add("ann", "cy", year=2021)
    return store


def stayers(store, schema="main"):
    return sorted(store.board.sql(f"from {schema}.stayers")["pupil"])


def test_it_changes_with_the_runs_and_comes_back_with_a_rollback(store):
    assert stayers(store) == ["ann", "cy"]
    store.publisher.roll_back("e", 2021)
    assert stayers(store) == ["ann", "bo"]


def test_erasure_follows_its_personal_column_into_every_version(store):
    assert store.board.cli("erase", "--student", "ann", "--year", 2021, "--yes").exit_code == 0
    assert stayers(store, "history") == ["ann", "bo", "bo", "cy", "cy"]  # 2020's own roll keeps her
    assert store.board.cli("verify").exit_code == 0


def test_it_is_pruned_with_its_runs(store):
    store.board.cli("prune", "--keep", 0, "--yes")
    assert stayers(store, "history") == ["ann", "ann", "bo", "cy", "cy"]
    assert len(list(store.warehouse.root.glob("rolls/*"))) == 2
