"""Runs of a few rows: the store does not care what is in them."""

from pathlib import Path

import polars as pl
import pytest

from tasks.release.products import _years
from tests.store.rows import intake
from warehouse import schema
from warehouse.fingerprints import fingerprint
from warehouse.folders import Folder
from warehouse.manifests import Manifest
from warehouse.publishing import Product, Publisher
from warehouse.schema.inputs import INTAKE, STUDENTS
from warehouse.schema.runs import EVENTS, RUNS
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse
from warehouse.version import VERSION


class Store:
    def __init__(self, board):
        self.board = board
        self.warehouse = Warehouse.create(board.root)
        self.links = []  # the runs of each comparison that was computed
        self.while_linking = lambda: None
        self.publisher = Publisher(self.warehouse, [Product("comparison", _years, self._link)])

    def _link(self, warehouse, runs, comparison):
        self.links.append([run.labels["run_id"] for run in runs])
        self.while_linking()
        comparison.attach("students", str([run.read(STUDENTS).height for run in runs]).encode())

    def add(self, *ids, exam="e", year=2020, hold=False, version=VERSION, **inputs):
        run = RunEntry(exam, year, fingerprint(exam, year, ids, version))
        with self.warehouse.draft() as draft:
            rows = [{"student_id": each, "pattern": 0, "weight": 1.0} for each in ids]
            Folder(draft, run.labels).write(STUDENTS, rows)
            Folder(draft, run.labels).write(INTAKE, [intake(run.run_id)])
            Manifest(
                run.labels, {"responses": fingerprint(year, ids), **inputs}, cogpath_version=version
            ).seal(draft)
            self.publisher.publish(run, draft, hold=hold)
        return run.run_id

    def students(self, schema="main"):
        return sorted(self.board.sql(f"from {schema}.students")["student_id"])

    def compared(self, exam="e"):
        comparison = self.warehouse.snapshot().current_product("comparison", exam)
        return comparison and comparison.run_ids

    def erase(self, student, *options):
        return self.board.cli("erase", "--student", student, "--yes", *options)

    def files_naming(self, student):
        def text(file):
            return (
                pl.read_parquet(file).write_csv().encode() if file.suffix == ".parquet" else file.read_bytes()
            )

        files = filter(Path.is_file, self.warehouse.root.rglob("*"))
        return [file for file in files if student.encode() in text(file)]

    def files(self):
        files = (file for file in self.warehouse.root.rglob("[!.]*") if file.is_file())
        return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in files}


@pytest.fixture
def store_at(new_board, monkeypatch):
    """The catalog has three views, so that it builds at once."""
    monkeypatch.setattr(schema, "relations", lambda: (RUNS, EVENTS, STUDENTS))
    monkeypatch.setattr(schema, "product_kinds", lambda: ["comparison"])
    monkeypatch.setattr("tasks.release.products._link", lambda *_: None)
    return lambda root=None: Store(new_board(root, shortcuts=()))


@pytest.fixture
def store(store_at):
    return store_at()
