"""Random sequences of commands, held against a simple model of what an exam board expects.

The commands and the store are real. A run is a few students' scores, with no analysis and no SQL catalog.
"""

import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import polars as pl
import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from tasks.intake.opening import name_run
from tasks.release.products import publisher
from tasks.study import Study
from tests.boards import cogpath
from tests.shortcuts import no_catalog_file
from tests.store.rows import tiny_files
from warehouse import catalog, erasure, upkeep
from warehouse.duplicates import DuplicateCohort
from warehouse.fingerprints import fingerprint
from warehouse.manifests import Manifest
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse

YEARS = (2020, 2021)
SCRIPTS = [("ann", "111"), ("bo", "110"), ("late", "010")]  # two re-marks and a late script
CORRECTIONS = [{}, {"cy": "011"}, {"cy": "101"}, dict(SCRIPTS[:1]), dict(SCRIPTS)]  # to a year's file

years = st.sampled_from([2020, 2020, 2020, 2021])
spellings = st.sampled_from(["réading", "Réading", "RE\u0301ADING"])
corrections = st.sampled_from(range(len(CORRECTIONS)))
picks = st.integers(0, 3)  # a run, counted from the latest
seen = Counter()  # what happened, over all sequences


def file_of(year, correction):
    return {"ann": "000", "bo": "100", "cy": "001", f"only-{year}": "101"} | CORRECTIONS[correction]


@dataclass(eq=False)
class Version:
    run_id: str
    file: tuple
    scripts: dict
    amends: "Version | None" = None
    amended: frozenset = frozenset()  # students whose scripts a person signed off
    warned_of: "Version | None" = None  # whose amendments the board was told that it lacks


@dataclass
class Year:
    stored: dict = field(default_factory=dict)  # by run id, oldest first
    held: set = field(default_factory=set)
    stack: list = field(default_factory=list)  # None is a withdrawal
    shown_in_turn: list = field(default_factory=list)
    unwanted: set = field(default_factory=set)
    is_by_choice: bool = False
    erased: set = field(default_factory=set)

    @property
    def current(self):
        return self.stack[-1] if self.stack else None

    @property
    def latest(self):
        version = next((each for each in reversed(self.stack) if each), None)
        return version and self.stored.get(version.run_id)

    def undone_by(self, version):
        latest = self.latest
        signed_off = latest.amended - self.erased if latest else ()
        return {each for each in signed_off if version.scripts.get(each) != latest.scripts[each]}

    def show(self, version, is_by_choice):
        self.stored[version.run_id] = version
        self.stack.append(version)
        self.shown_in_turn.append(version.run_id)
        self.held.discard(version.run_id)
        self.unwanted.discard(version.run_id)
        self.is_by_choice, version.warned_of = is_by_choice, None

    def release(self, version, is_by_choice):
        if self.latest:
            version.amended |= self.latest.amended - self.undone_by(version) - self.erased
        self.show(version, is_by_choice)

    def pick(self, place):
        return list(self.stored.values())[-1 - place % len(self.stored)] if self.stored else None


class Board(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.exit = ExitStack()
        self.folder = Path(self.exit.enter_context(tempfile.TemporaryDirectory()))
        self.warehouse, self.years = Warehouse.create(self.folder / "warehouse"), defaultdict(Year)

    def cli(self, *words, succeeds=True):
        result = cogpath(*words, "--warehouse", self.warehouse.root)
        assert result.exit_code == (0 if succeeds else 1), result.output
        seen[words[0] + " --withdraw" * ("--withdraw" in words), "done" if succeeds else "refused"] += 1
        return succeeds

    def store(self, run, scripts, inputs, hold, amended=()):
        if self.warehouse.snapshot().accepted_run(run.run_id):
            return publisher(self.warehouse).publish(run, hold=hold)
        with self.warehouse.draft() as draft:
            files = tiny_files(
                tuple(run.labels.items()), tuple(scripts.items()), inputs["responses"], amended
            )
            for name, content in files.items():
                (draft / name).write_bytes(content)
            Manifest(run.labels, inputs, Study().settings()).seal(draft)
            return publisher(self.warehouse).publish(run, draft, hold=hold)

    def is_twin(self, year, version):
        other = self.years[sum(YEARS) - year].current
        return bool(other) and other.file == version.file

    @initialize(exam=spellings)
    def first_ingest(self, exam):
        self.exam = exam
        self.ingest(exam, 2020, 0, False, False)

    @rule(
        exam=spellings,
        year=years,
        correction=corrections,
        hold=st.booleans(),
        is_mistyped=st.sampled_from([False] * 4 + [True]),
    )
    def ingest(self, exam, year, correction, hold, is_mistyped):
        model, file = self.years[year], (sum(YEARS) - year if is_mistyped else year, correction)
        (self.folder / "responses").write_text(str(file))
        run, inputs, _ = name_run(exam, year, self.folder / "responses", Study(), self.warehouse.root)
        version = model.stored.get(run.run_id) or Version(run.run_id, file, file_of(*file))
        is_current = version is model.current
        would_undo = not is_current and bool(
            (model.stack and not model.current)
            or run.run_id in model.unwanted
            or (model.is_by_choice and run.run_id in model.shown_in_turn)
            or model.undone_by(version)
        )
        is_due = not (is_current or would_undo or hold or run.run_id in model.held)
        if is_due and self.is_twin(year, version):
            with pytest.raises(DuplicateCohort):
                self.store(run, version.scripts, inputs, hold)
            seen["ingest", "refused"] += 1
            return
        self.store(run, version.scripts, inputs, hold)
        assert bool(self.warehouse.snapshot().find(run.run_id).hold_reason) == would_undo
        assert publisher(self.warehouse).is_settled(run, hold)
        seen["ingest", "held for a decision" if would_undo else "done"] += 1
        if is_due:
            model.release(version, is_by_choice=False)
        elif not is_current:
            version.warned_of = model.latest if model.undone_by(version) else None
            model.held |= {run.run_id} - model.stored.keys()
            model.stored[run.run_id] = version

    @rule(exam=spellings, correction=corrections)
    def backfill(self, exam, correction):
        for year in YEARS:
            self.ingest(exam, year, correction, False, False)

    @rule(year=years, script=st.sampled_from(SCRIPTS), is_approved=st.booleans())
    def amend(self, year, script, is_approved):
        model, (student, answers) = self.years[year], script
        if not (base := model.current) or student in model.erased or base.scripts.get(student) == answers:
            return
        run = RunEntry(self.exam, year, fingerprint(base.run_id, script))
        version = Version(run.run_id, base.file, base.scripts | dict([script]), base, frozenset([student]))
        inputs = Manifest.read(self.warehouse.root / "runs" / base.run_id).inputs | {"amends": base.run_id}
        self.store(run, version.scripts, inputs, True, (student,))
        model.held |= {run.run_id} - model.stored.keys()
        seen["amend", "done"] += 1
        version = model.stored.setdefault(run.run_id, version)
        if is_approved:
            self.approve_version(year, version)

    @rule(year=years, place=picks)
    def approve(self, year, place):
        if version := self.years[year].pick(place):
            self.approve_version(year, version)

    def approve_version(self, year, version):
        model = self.years[year]
        if version.amends:
            is_fit = bool(model.current) and version.amends.run_id == model.current.run_id
        else:
            is_fit = not model.undone_by(version) or (
                version.warned_of and version.warned_of.run_id == model.latest.run_id
            )
        succeeds = bool(is_fit) and version is not model.current and not self.is_twin(year, version)
        if self.cli("approve", version.run_id, "--by", "Head", "--reason", "checked", succeeds=succeeds):
            model.release(version, is_by_choice=True)

    @rule(year=years, place=picks)
    def discard(self, year, place):
        model = self.years[year]
        if (version := model.pick(place)) and self.cli(
            "discard", version.run_id, succeeds=version.run_id in model.held
        ):
            del model.stored[version.run_id]
            model.held.remove(version.run_id)
            model.unwanted.add(version.run_id)

    @rule(exam=spellings, year=years)
    def roll_back(self, exam, year):
        model = self.years[year]
        before = model.stack[-2] if model.current and len(model.stack) > 1 else None
        self.restore(year, before and model.stored.get(before.run_id), "--exam", exam, "--year", year)

    @rule(year=years, place=picks)
    def roll_back_to(self, year, place):
        if version := self.years[year].pick(place):
            self.restore(year, version, "--to", version.run_id)

    def restore(self, year, version, *options):
        model = self.years[year]
        succeeds = bool(version) and version.run_id not in model.held and not self.is_twin(year, version)
        if self.cli("rollback", *options, succeeds=succeeds) and version is not model.current:
            ids = [each and each.run_id for each in model.stack]
            if version.run_id in ids:
                place = len(ids) - 1 - ids[::-1].index(version.run_id)
                model.unwanted |= set(ids[place:])
                del model.stack[place:]
            else:
                model.unwanted.add([each for each in ids if each][-1])
            model.show(version, is_by_choice=True)

    @rule(exam=spellings, year=years)
    def withdraw(self, exam, year):
        model = self.years[year]
        if self.cli("rollback", "--withdraw", "--exam", exam, "--year", year, succeeds=bool(model.current)):
            model.unwanted.add(model.current.run_id)
            model.stack.append(None)

    @rule(exam=spellings, year=years, student=st.sampled_from(["ann", "late"]))
    def erase(self, exam, year, student):
        model = self.years[year]
        is_known = student in model.erased or any(student in each.scripts for each in model.stored.values())
        if self.cli(
            "erase", "--student", student, "--exam", exam, "--year", year, "--yes", succeeds=is_known
        ):
            model.erased.add(student)

    @rule(keep=st.integers(0, 2))
    def prune(self, keep):
        self.cli("prune", "--keep", keep, "--yes")
        for model in self.years.values():
            replaced = model.stored.keys() - model.held - {model.current and model.current.run_id}
            for run_id in [each for each in dict.fromkeys(model.shown_in_turn[::-1]) if each in replaced][
                keep:
            ]:
                del model.stored[run_id]

    @invariant()
    def the_warehouse_shows_what_the_board_expects(self):
        snapshot = self.warehouse.snapshot()
        for year, model in self.years.items():
            runs = {run.run_id: run for run in snapshot.runs if run.year == year}
            assert runs.keys() == model.stored.keys()
            assert {each for each in runs if runs[each].status == "held"} == model.held
            assert [each for each in runs if runs[each].is_current] == [
                v.run_id for v in [model.current] if v
            ]
            for run_id, version in model.stored.items():
                stored = ids_in((self.warehouse.root / "runs" / run_id / "students.parquet").read_bytes())
                assert (runs[run_id].exam, stored) == (self.exam, version.scripts.keys() - model.erased)
        current = [self.years[year].current.run_id for year in YEARS if self.years[year].current]
        comparisons = [each.run_ids for each in snapshot.products if each.is_current]
        assert comparisons == ([current] if len(current) > 1 else [])
        on_disk = {
            path for kind in ("runs", "comparisons") for path in (self.warehouse.root / kind).iterdir()
        }
        assert on_disk == set(self.warehouse.folders())

    def teardown(self):
        with self.exit:
            assert upkeep.damage(self.warehouse) == list(erasure.unfinished(self.warehouse)) == []
        seen["sequences", "done"] += 1


@cache
def ids_in(content):
    return set(pl.read_parquet(content)["student_id"])


def run_sequences(count, steps=20, start=0):
    """Gives what happened, by command and outcome."""
    seen.clear()
    with pytest.MonkeyPatch.context() as patch, no_catalog_file():
        patch.setattr(catalog, "refresh", lambda warehouse: None)
        patch.setattr("os.fsync", lambda descriptor: None)
        patch.setattr("tasks.release.products._link", lambda *_: None)
        limits = settings(
            max_examples=count,
            stateful_step_count=steps,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        )
        run_state_machine_as_test(seed(start)(Board), settings=limits)
    return seen
