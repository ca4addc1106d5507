"""Sends `kill -9` to each command that writes, in the midst of its writing, and inspects what is left.

A victim is forked from a process that has done the imports, and runs no Prefect server.
"""

import json
import multiprocessing
import os
import random
import re
import shutil
import signal
import sys
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from zipfile import ZipFile

import duckdb
import polars as pl

from tests.boards import Board
from tests.exams import DINA_ALONE, write_small_exam
from tests.plain_passes import plain_passes
from tests.shortcuts import brief_chains
from tests.store.make_format_fixture import extract
from warehouse import erasure, upkeep
from warehouse.files import checksum
from warehouse.store import Warehouse

WRITES = {"os.rename": 1, "os.remove": 0, "os.rmdir": 0, "os.mkdir": 0, "os.chmod": 0, "open": 0}  # the path
WARM = ["flows.commands.versions", "tasks.products.comparison.writing", "warehouse.export", __name__]
WARM_FOR_INGESTS = [
    "flows.ingest",
    "great_expectations",
    "tasks.release.amending",
    "tasks.reports.pages.bundles",
]
COHORT = ("--exam", "small", "--year", 2021)
COMMANDS = ("ingest", "amend", "approve", "discard", "rollback", "withdraw", "erase", "prune")
COMMANDS += ("export", "report", "migration")
UNDONE, DONE, PARTLY = "as it was", "done", "decided, and finished next time"

forks = multiprocessing.get_context("forkserver")


def cli(*words, board):
    result = board.cli(*words)
    assert result.exit_code == 0, result.output


def ingest(exam, study, year, board):
    board.ingest(exam, year=year, study=study, report=True)


def migrate(board):
    Warehouse.open(board.root)


def perform(command, board, fatal=None, delay=0.0):
    """Dies `delay` seconds after reaching its write of this number. Or else it lists its writes."""
    writes, die = [], partial(os.kill, os.getpid(), signal.SIGKILL)

    def watch(event, arguments):
        if event in WRITES and (event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            if len(writes) == fatal:
                threading.Timer(delay, die).start() if delay else die()
            writes.append((event, str(arguments[WRITES[event]]), time.monotonic()))

    sys.dont_write_bytecode = True
    os.fsync = lambda descriptor: None  # it guards against power loss, not against a kill, and is slow
    sys.addaudithook(watch)
    command(board=board)
    board.root.with_name("writes.json").write_text(json.dumps([*writes, ("end", "", time.monotonic())]))
    os._exit(0)


def state(root, out):
    """The snapshot but for its times, the checksum of each table that it names, and what was exported."""
    snapshot = json.loads((root / "snapshot.json").read_text())
    snapshot["events"] = [(event["action"], event["run_id"]) for event in snapshot["events"]]
    places = [
        f"runs/{run['run_id']}" + "-rejected" * (run["status"] == "rejected") for run in snapshot["runs"]
    ]
    places += [f"comparisons/{each['product_id']}" for each in snapshot.get("products", ())]
    tables = {
        f"{place}/{file.name}": checksum(file)
        for place in places
        for file in (root / place).glob("*.parquet")
    }
    files = [*out.glob("[!.]*/*"), *out.glob("*.csv")]
    return snapshot, tables, {file.name: _content(file) for file in files}


def _content(file):
    """A view's rows come in any order, and a ZIP file's own bytes hold the time."""
    if file.suffix == ".csv":
        return sorted(file.read_bytes().splitlines(keepends=True))
    with ZipFile(file) as bundle:
        return [(each.filename, each.CRC) for each in bundle.infolist()], bundle.testzip()


def as_analyst(root):
    """The current runs as another DuckDB client sees them, which must agree across the views."""
    with duckdb.connect(root / "warehouse.duckdb", read_only=True) as connection:
        listed, shown = (
            connection.sql(f"select distinct run_id from {view} order by 1").fetchall()
            for view in ("runs where is_current", "students")
        )
    assert listed == shown
    return listed


@dataclass(frozen=True)
class Trial:
    name: str
    command: partial
    start: Path  # the warehouse before it
    board: Board
    out: Path
    before: tuple = ()
    after: tuple = ()
    catalogs: tuple = ()
    moments: tuple = ()  # by kind of write, drafts' as one: the number of each, and the seconds to the next

    def rehearsed(self):
        self.reset()
        before, seen = state(self.board.root, self.out), self.catalog()
        assert self.run() == 0
        writes, moments = json.loads(self.board.root.with_name("writes.json").read_text()), defaultdict(list)
        for number, ((event, path, now), (*_, then)) in enumerate(pairwise(writes)):
            moments[
                event, re.sub(r"drafts/.*|cache/.*|[0-9a-f]{8,}|[\w.-]*\.(parquet|html|npz)|\d", "", path)
            ].append((number, then - now))
        after, catalogs = state(self.board.root, self.out), (seen, self.catalog())
        assert after != before
        return replace(self, before=before, after=after, catalogs=catalogs, moments=tuple(moments.values()))

    def reset(self):
        for folder in (self.board.root, self.out):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self.start, self.board.root, copy_function=os.link)  # files are only ever replaced
        self.out.mkdir()

    def run(self, *death):
        victim = forks.Process(target=perform, args=(self.command, self.board, *death))
        victim.start()
        victim.join()
        return victim.exitcode

    def catalog(self):
        return None if self.name == "migration" else as_analyst(self.board.root)

    def kill(self, chance):
        """Half fall just before a write, and half at any time until the next. Says what was left."""
        self.reset()
        fatal, seconds = chance.choice(chance.choice(self.moments))
        if (code := self.run(fatal, chance.choice([0, chance.uniform(0, seconds)]))) == 0:
            return None
        assert code == -signal.SIGKILL
        assert self.catalog() in self.catalogs
        left = self.inspect()
        self.recover(left, repeats=left == PARTLY or (left == UNDONE and chance.random() < 0.25))
        return left

    def inspect(self):
        root, deadline = self.board.root, time.monotonic() + 10
        while any(self.out.glob(".*")):
            assert time.monotonic() < deadline, "a hidden folder was left"
            time.sleep(0.005)
        if (now := state(root, self.out)) == self.before:
            return UNDONE
        warehouse = Warehouse.open(root)
        assert upkeep.damage(warehouse) == warehouse.unlisted() == []
        if now == self.after:
            return DONE
        if self.name == "migration":  # it may stop between two formats, and opening it has finished it
            assert now[0]["format"] > self.before[0]["format"]
            assert state(root, self.out) == self.after
        else:
            assert (self.name, now[0]) == ("erase", self.after[0])
            assert any(erasure.unfinished(warehouse))
        return PARTLY

    def recover(self, left, repeats):
        """The command can be given again, and nothing of the victim's outlasts the next sweep."""
        if repeats:
            self.command(board=self.board)
            left = DONE
        elif self.name == "migration" and left == UNDONE:
            return  # opening it would be the repeat
        warehouse = Warehouse.open(self.board.root)
        warehouse.sweep()
        assert state(warehouse.root, self.out)[1:] == (self.after if left == DONE else self.before)[1:]
        assert upkeep.damage(warehouse) == []
        assert {*warehouse.root.glob("runs/*"), *warehouse.root.glob("comparisons/*")} == {
            *warehouse.folders()
        }
        assert not [*warehouse.root.glob("drafts/*"), *warehouse.root.glob("upgrade")]


def trials(folder, names=COMMANDS):
    """On two years of 100 students. The second was corrected, and has an amendment held."""
    forks.set_forkserver_preload(WARM + WARM_FOR_INGESTS * ("ingest" in names))
    board = Board(folder / "warehouse", (brief_chains, plain_passes))
    out, study = folder / "out", folder / "study.toml"
    study.write_text("linking = { anchors = 'all' }" + DINA_ALONE)
    exams = [write_small_exam(folder / f"exam{seed}", seed, students=100) for seed in range(4)]
    for exam, year in zip(exams, (2020, 2021, 2021), strict=False):
        ingest(exam, study, year, board)
    for name in ("held", "late"):
        pl.read_csv(exams[3].responses).head(1).with_columns(student_id=pl.lit(name)).write_csv(
            folder / f"{name}.csv"
        )
    cli("amend", folder / "held.csv", *COHORT, board=board)
    held, start = board.warehouse.snapshot().runs[-1].run_id, board.copy(folder / "start").root
    if "ingest" in names:  # so that its victims reuse every step, and reach their writing sooner
        ingest(exams[3], study, 2021, board)
        shutil.copytree(board.root / "cache", start / "cache", dirs_exist_ok=True)
    old = extract("1", folder / "old")
    commands = {
        "ingest": partial(ingest, exams[3], study, 2021),
        "amend": partial(cli, "amend", folder / "late.csv", *COHORT),
        "approve": partial(cli, "approve", held, "--by", "Head", "--reason", "late"),
        "discard": partial(cli, "discard", held),
        "rollback": partial(cli, "rollback", *COHORT),
        "withdraw": partial(cli, "rollback", "--withdraw", *COHORT),
        "erase": partial(cli, "erase", "--student", "pupil-00007", "--yes"),
        "prune": partial(cli, "prune", "--keep", 0, "--yes"),
        "export": partial(cli, "export", "student_mastery", "--out", out / "mastery.csv"),
        "report": partial(cli, "report", *COHORT, "--each", "student", "--out", out / "reports"),
        "migration": partial(migrate),
    }
    for name in names:
        before = old if name == "migration" else start
        yield Trial(name, commands[name], before, board, out).rehearsed()


def kill_often(trial, kills, seed):
    """What each left. A kill that comes too late to hit anything does not count."""
    chance, outcomes = random.Random(seed), []
    while len(outcomes) < kills:
        outcomes += filter(None, [trial.kill(chance)])
    return outcomes
