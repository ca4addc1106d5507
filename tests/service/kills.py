"""Kills ingests, publishes and rollbacks at random moments, and checks the warehouse after each.

python -m tests.service.kills --kills 100
"""

import argparse
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import duckdb

from flows import cli
from tests.exams import write_small_exam
from tests.service.processes import serving
from warehouse import catalog, schema
from warehouse.store import Warehouse
from warehouse.upkeep import damage

# The line of output after which each kind of kill may fall.
MOMENTS = {"ingest": "Started", "publish": "Publishing", "rollback": "Started"}


def contents(connection):
    """A digest of every row of every table's current view."""
    with connection:
        digests = [f"(select sum(hash(t)) from {table.name} t)" for table in schema.tables()]
        return connection.sql(f"select {', '.join(digests)}").fetchall()


def as_analyst(root):
    return contents(duckdb.connect(root / "warehouse.duckdb", read_only=True))


def finished_fits(root):
    return {file.name: file.stat().st_mtime_ns for file in root.glob("cache/*.fit")}


def die_before_replacing(name):
    def watch(event, arguments):
        if event == "os.rename" and Path(arguments[1]).name == name:
            signal.raise_signal(signal.SIGKILL)

    sys.addaudithook(watch)
    cli.main()


class Trial:
    """A warehouse of two linked years, whose second is corrected (old to new) or rolled back (new to old)."""

    def __init__(self, service, folder):
        self.service, self.folder, self.root = service, folder, folder / "warehouse"
        self.exams = [write_small_exam(folder / f"exam{seed}", seed, students=300) for seed in range(3)]
        self.seconds, self.versions = {}, {}
        self.ingest(self.exams[0], 2020).finish()
        self.ingest(self.exams[1], 2021).finish()
        self._keep("old")
        self._time("ingest", "publish")
        self._keep("new")
        self.all_fits = finished_fits(self.root).keys()
        self._time("rollback")

    def ingest(self, exam, year, main=None):
        options = ["--exam", "small", "--year", year, "--qmatrix", exam.qmatrix]
        return self.service.command("ingest", exam.responses, *options, "--warehouse", self.root, main=main)

    def start(self, kind, main=None):
        if kind == "rollback":
            return self.service.command("rollback", "--year", 2021, "--warehouse", self.root, main=main)
        return self.ingest(self.exams[2], 2021, main)

    def restore(self, version):
        shutil.rmtree(self.root)
        shutil.copytree(self.folder / version, self.root)

    def kill(self, kind, fraction):
        """Says what the kill left, or None if the command had already ended."""
        self.restore("new" if kind == "rollback" else "old")
        command = self.start(kind)
        command.reaches(MOMENTS[kind])
        time.sleep(fraction * self.seconds[kind])
        command.process.kill()
        command.process.join()
        return self.recover() if command.process.exitcode else None

    def kill_before_replacing(self, kind, name):
        """The moments around a commit last milliseconds, so chance hardly ever finds them."""
        self.restore("new" if kind == "rollback" else "old")
        self.start(kind, partial(die_before_replacing, name)).finish(expected=-signal.SIGKILL)
        return self.recover()

    def recover(self):
        warehouse, fits = Warehouse.open(self.root), finished_fits(self.root)
        seen, stored = self._name(as_analyst(self.root)), self._name(contents(catalog.connect(warehouse)))
        assert damage(warehouse) == []
        self.start("ingest").finish()
        assert self._name(as_analyst(self.root)) == "new"
        assert finished_fits(self.root).items() >= fits.items(), "a finished fit was computed again"
        assert finished_fits(self.root).keys() == self.all_fits
        assert not any(self.root.glob("drafts/*")), "a dead draft was left"
        return f"the {stored} run" + ("" if seen == stored else f", with the {seen} one still in the catalog")

    def _name(self, digest):
        (version,) = [name for name, known in self.versions.items() if known == digest]
        return version

    def _keep(self, version):
        self.versions[version] = as_analyst(self.root)
        shutil.copytree(self.root, self.folder / version)

    def _time(self, *kinds):
        command, began = self.start(kinds[0]), {}
        for kind in kinds:
            command.reaches(MOMENTS[kind])
            began[kind] = time.monotonic()
        command.finish()
        self.seconds |= {kind: time.monotonic() - moment for kind, moment in began.items()}


def kill_often(trial, kills, seed):
    """Counts the outcomes. A kill that comes too late to hit anything does not count."""
    chance, outcomes = random.Random(seed), Counter()
    while outcomes.total() < kills:
        kind = list(MOMENTS)[outcomes.total() % len(MOMENTS)]
        if left := trial.kill(kind, chance.random()):
            outcomes[f"{kind} left {left}"] += 1
            print(f"{outcomes.total()} of {kills}", end="\r", file=sys.stderr)
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, serving(Path(scratch)) as service:
        outcomes = kill_often(Trial(service, Path(scratch) / "trial"), options.kills, options.seed)
    for outcome, count in sorted(outcomes.items()):
        print(f"{count:4}  {outcome}")
    print(f"After each of {outcomes.total()} kills the warehouse was whole, and the next ingest succeeded.")


if __name__ == "__main__":
    main()
