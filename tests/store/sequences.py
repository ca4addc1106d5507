"""Random sequences of commands on tiny real ingests, with anchors, keys, boundaries, groups and sittings.

After each command the views must agree with one another, and every past decision must stand. All is read
through SQL. model.py tries far longer sequences, with the analysis left out.
"""

import random
import tempfile
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
import tomli_w

from tasks.runtime.work import Work
from tests.boards import Board
from warehouse import erasure, upkeep
from warehouse.errors import Refusal

EXAM, YEARS, STUDENTS, FEWEST = "maths", (2020, 2021), 96, 4
ITEMS = [f"q{n:02}" for n in range(12)]
CHANGED = {
    "first": [],
    "one mark": [5],
    "two marks": [5, 50],
    "bad": range(0, STUDENTS, 3),
    "other": range(20),
}
APPEALS = ("s011", "s070", "late")
PARTS = ("has_qmatrix", "has_groups", "has_weights")
QUICK = {
    "models": {"candidates": ["GDINA"], "starts": 1},
    "pathways": {"resamples": 20, "split_half": False},
    "groups": {"min_students": FEWEST},
}


@dataclass(frozen=True)
class Delivery:
    year: int
    file: str = "first"
    key: str = "A"  # what is right for the last item
    has_qmatrix: bool = False
    has_groups: bool = True
    has_weights: bool = False
    anchors: int = 0  # so many of the items
    boundaries: tuple = ()
    sitting: str = "last"

    @property
    def files(self):
        return {self.file, self.key, *["qmatrix"] * self.has_qmatrix}

    @property
    def settings(self):
        return replace(self, file="", key="")


CHOICES = {
    "file": list(CHANGED),
    "key": ["A", "A|B"],
    "has_qmatrix": [True, False],
    "has_groups": [True, True, False],
    "has_weights": [True, False],
    "anchors": [0, 9, 12, 12],
    "boundaries": [(), (4, 9), (5, 8)],
    "sitting": ["last", "last", "last", "all"],
}


@cache
def scripts(year, file):
    """Two terms of letters. Three pupils' school is tiny, and two have no sex recorded."""
    rng, number = np.random.default_rng(year), np.arange(STUDENTS)
    holds, terms = rng.random((STUDENTS, 2)) < rng.choice([0.15, 0.7], (STUDENTS, 1)), []
    for term in (1, 2):
        is_right = rng.random((STUDENTS, 12)) < np.where(holds[:, np.arange(12) % 2], 0.9, 0.15)
        is_right[list(CHANGED[file]), list(CHANGED).index(file) // 3] ^= True
        letters = np.where(is_right, "A", rng.choice(list("BCD"), is_right.shape))
        columns = {
            "student_id": [f"s{n:03}" for n in number],
            "term": term,
            "school": ["tiny" if n < 3 else f"school {n % 4}" for n in number],
            "sex": [None if n in (7, 8) else "FM"[n // 4 % 2] for n in number],
            "weight": 1 + number % 3 / 10,
        }
        terms.append(pl.DataFrame(columns).hstack(pl.DataFrame(letters, ITEMS, orient="row")))
        holds |= rng.random(holds.shape) < 0.2
    return pl.concat([terms[0], terms[1].head(STUDENTS - 6)])


def write(delivery, folder):
    """Gives the arguments of `Board.ingest`."""
    scripts(delivery.year, delivery.file).write_csv(folder / "responses.csv")
    pl.DataFrame({"item": ITEMS, "key": ["A"] * 11 + [delivery.key]}).write_csv(folder / "key.csv")
    pl.DataFrame({"item": ITEMS, "K": [1, 0] * 6, "L": [0, 1] * 6}).write_csv(folder / "qmatrix.csv")
    responses = {"sitting_column": "term", "sitting": delivery.sitting}
    responses |= {"groups": ["school", "sex"]} if delivery.has_groups else {}
    responses |= {"weight": "weight"} if delivery.has_weights else {}
    study = QUICK | {"key": "key.csv", "responses": responses, "levels": {"boundaries": delivery.boundaries}}
    study |= {"linking": {"anchors": ITEMS[: delivery.anchors]}}
    study |= {"qmatrix": "qmatrix.csv", "ahm": {"propose": False}} if delivery.has_qmatrix else {}
    (folder / "study.toml").write_text(tomli_w.dumps(study))
    return {"files": folder / "responses.csv", "study": folder / "study.toml", "year": delivery.year}


DISAGREEMENTS = {
    "a level follows its rule": """
        from knowledge_states s join levels l using (run_id) where l.level = s.ability_level and exists (
            from levels n where n.run_id = s.run_id and (n.level <= l.level) <> if(
                n.score_from is null, s.theta >= n.theta_from, s.total_score >= n.score_from))""",
    "a grade has no chance": """
        from knowledge_states join level_cuts using (run_id)
        where score_from is not null and ability_level_probability is not null""",
    "grades stay on totals": """
        from runs r join level_cuts own using (run_id) join history.level_cuts base
            on base.run_id = r.standard_run_id
        where base.score_from is not null and own.score_from is null""",
    "conversions give the students' grades": """
        from knowledge_states s semi join (from level_cuts where score_from is not null) using (run_id)
        anti join score_conversions using (run_id, total_score, ability_level)""",
    "the groups' tables give the cohort's shares": """
        from group_levels join shares using (run_id, level) where abs(cohort_share - told) > 1e-9""",
    "the comparison gives the grades' shares": """
        from shares join (select distinct exam from linked_levels) using (exam)
        left join linked_levels using (exam, year, level)
        where is_graded and not coalesce(abs(share - told) < 1e-9, false)""",
    "changes are between the grades' shares": """
        from level_changes c join shares s using (exam, level)
        where is_graded
            and abs(case year when to_year then to_share when from_year then from_share end - told) > 1e-9""",
    "linked students keep their grades": """
        from linked_abilities a join knowledge_states s using (run_id, student_id)
        semi join (from shares where is_graded) using (run_id) where a.ability_level <> s.ability_level""",
    "no group is singled out": "from kept_groups",
    "no small group is shown": f"from groups where students < {FEWEST}",
}
SHARES = """
    create temp view shares as select exam, year, run_id, level,
        ability_students / sum(ability_students) over run as told, count(score_from) over run > 0 as is_graded
    from levels window run as (partition by run_id)"""
RUNS = """
    select exam, year, run_id, status, is_current, hold_reason, standard_run_id, standard_is_replaced,
        coalesce(input_fingerprints ->> 'calibration', run_id) as calibration from runs"""
STORED = """
    select year, student_id from history.students union select year, student_id from history.scripts
    union select to_year, student_id from history.student_growth"""
LEVEL_RULE = (
    "select (select count(*) from levels {0}), (select bool_or(is_determined) from attribute_mastery {0})"
)
GROUPS = """
    select grouped_by, group_name, mean_total, coalesce(total_step, 0) as total_step, students, mean_ability
    from groups left join rounded_groups using (run_id, grouped_by, group_name) {} order by all"""


class Release(NamedTuple):
    basis: tuple  # all but the scripts
    groups: pl.DataFrame
    counted: pl.DataFrame  # the scripts that those figures are true of


class Sequence:
    def __init__(self, seed, folder, seen):
        self.rng, self.folder, self.seen, self.log = random.Random(seed), folder, seen, []
        self.board = Board(folder / "warehouse")
        usual = {name: self.rng.choice(values) for name, values in CHOICES.items() if name != "file"}
        self.usual = {year: Delivery(year, **usual) for year in YEARS}
        self.usual[2021] = replace(self.usual[2021], boundaries=self.rng.choice([(), (), (3, 8)]))
        self.runs, self.made = {}, {}  # by run id: its row in `runs`; what was delivered
        self.released, self.has_decisions = {}, False  # by run id
        self.blocked = defaultdict(list)  # by cohort: the files that a person turned down, or holds
        self.withdrawn, self.erased, self.appeals = set(), set(), {}  # appeals: by amended run id

    def play(self, length):
        commands = {self.ingest: 6, self.backfill: 3, self.approve: 4, self.amend: 2, self.roll_back: 3}
        commands |= {self.erase: 1.5, self.discard: 1.5, self.withdraw: 0.5, self.prune: 0.5}
        for year in YEARS:
            self.ingest(year, hold=False, changes=0)
        for command in self.rng.choices(list(commands), list(commands.values()), k=length):
            command()
        store = self.board.warehouse
        assert upkeep.damage(store) == list(erasure.unfinished(store)) == []

    def current(self, cohort):
        return next((r["run_id"] for r in self.runs.values() if r["is_current"] and of(r) == cohort), None)

    def pick(self, wanted):
        runs = [run for run in self.runs.values() if wanted(run)]
        return self.rng.choice(runs) if runs else None

    def ingest(self, year=None, hold=None, changes=1):
        delivery = self.usual[year or self.rng.choice(YEARS)]
        for name in self.rng.choices(list(CHOICES), [9, 2, 1, 1, 1, 1, 1, 1], k=changes):
            delivery = replace(delivery, **{name: self.rng.choice(CHOICES[name])})
        hold, before = self.rng.random() < 0.3 if hold is None else hold, self.runs
        self.has_decisions |= hold
        self.log.append(f"ingest {delivery}, hold={hold}")
        if self.rng.random() < 0.7:
            self.usual[delivery.year] = delivery
        try:
            self.board.ingest(**write(delivery, self.folder), exam=EXAM, hold=hold)
        except Refusal as refusal:
            if "cannot be equated" not in str(refusal):
                raise
            self.seen["ingest", "refused"] += 1
        was_current = {of(run): run["run_id"] for run in before.values() if run["is_current"]}
        self.check(delivery)
        for run in (run for run in self.runs.values() if run["status"] != "rejected"):
            cohort, is_new = of(run), run["run_id"] not in before
            if run["is_current"] and run["run_id"] != was_current.get(cohort):
                assert not hold
                self.check_published_unasked(run, was_current.get(cohort))
            elif is_new and hold and not run["hold_reason"]:
                self.turn_down(run["run_id"], cohort)
            elif is_new and not hold:
                self.check_held_for_a_reason(run, before)
            self.seen["ingest", "published" if run["is_current"] else "held"] += is_new

    def backfill(self):
        """After a correction to the earlier year."""
        hold = self.rng.random() < 0.4
        for year, changes in zip(YEARS, (1, 0), strict=True):
            self.ingest(year, hold, changes)

    def cli(self, *words):
        self.log.append(" ".join(map(str, words)))
        self.has_decisions |= words[0] not in ("erase", "prune")
        is_done = self.board.cli(*words).exit_code == 0
        self.seen[words[0] + " --withdraw" * ("--withdraw" in words), "done" if is_done else "refused"] += 1
        return is_done

    def approve(self, run=None):
        run = run or self.pick(lambda run: run["status"] == "held")
        if run and self.cli("approve", run["run_id"], "--by", "Head", "--reason", "checked"):
            self.check()
            self.choose(run["run_id"], of(run))

    def discard(self):
        if run := self.pick(lambda run: run["status"] == "held"):
            assert self.cli("discard", run["run_id"])
            self.check()
            self.turn_down(run["run_id"], of(run))

    def roll_back(self):
        run = self.pick(lambda run: run["status"] == "published" and not run["is_current"])
        if run and (undone := self.current(of(run))):
            assert self.cli("rollback", "--to", run["run_id"])
            self.check()
            self.choose(run["run_id"], of(run))
            self.turn_down(undone, of(run))

    def withdraw(self):
        if run := self.pick(lambda run: run["is_current"]):
            assert self.cli("rollback", "--withdraw", "--exam", run["exam"], "--year", run["year"])
            self.withdrawn.add(of(run))
            self.check()

    def amend(self):
        if not (run := self.pick(lambda run: run["is_current"])):
            return
        student, term = self.rng.choice(APPEALS), int(run["exam"].partition("@")[2] or 2)
        script = scripts(run["year"], "first").filter(student_id=student.replace("late", "s030"), term=term)
        script = script.with_columns(student_id=pl.lit(student), **dict.fromkeys(ITEMS, pl.lit("A")))
        script.write_csv(self.folder / "appeal.csv")
        before = set(self.runs)
        if self.cli("amend", self.folder / "appeal.csv", "--exam", run["exam"], "--year", run["year"]):
            self.check(self.made[run["run_id"]])
            for amended in self.runs.keys() - before:
                self.appeals[amended] = {student, *self.appeals.get(run["run_id"], ())}
                if self.rng.random() < 0.8:
                    self.approve(self.runs[amended])

    def erase(self):
        student, year = self.rng.choice(["s005", "s011", "s093"]), self.rng.choice(YEARS)
        if self.cli("erase", "--student", student, "--exam", EXAM, "--year", year, "--yes"):
            self.erased.add((year, student))
            self.check()

    def prune(self):
        assert self.cli("prune", "--keep", self.rng.choice([0, 1]), "--yes")
        self.check()

    def turn_down(self, run_id, cohort):
        """The files that set it apart from the run that stands."""
        standing = self.made.get(self.current(cohort))
        if files := self.made[run_id].files - (standing.files if standing else set()):
            self.blocked[cohort].append(files)

    def choose(self, run_id, cohort):
        self.withdrawn.discard(cohort)
        self.blocked[cohort] = [
            files for files in self.blocked[cohort] if not files <= self.made[run_id].files
        ]

    def check_published_unasked(self, run, replaced):
        new = self.made[run["run_id"]]
        assert of(run) not in self.withdrawn
        assert not any(files <= new.files for files in self.blocked[of(run)])
        if old := self.made.get(replaced):
            assert all(getattr(new, part) >= getattr(old, part) for part in PARTS)
            assert run["standard_run_id"] or not self.runs[replaced]["standard_run_id"]
            assert {(run["year"], each) for each in self.appeals.get(replaced, ())} <= self.erased

    def check_held_for_a_reason(self, run, before):
        """Until something is decided or held, a corrected file or key is simply published."""
        assert run["hold_reason"]
        current = self.current(of(run))
        if current and not self.has_decisions and all(each["status"] != "held" for each in before.values()):
            is_as_linked = bool(run["standard_run_id"]) == bool(self.runs[current]["standard_run_id"])
            assert not (is_as_linked and self.made[run["run_id"]].settings == self.made[current].settings)

    def check(self, delivery=None):
        """`delivery` is what any new run was made from."""
        with self.board.connect(
            SHARES, RUNS, STORED, LEVEL_RULE, GROUPS, *DISAGREEMENTS.values()
        ) as connection:

            def sql(query):
                return connection.sql(query).pl()

            connection.execute(SHARES)
            self.runs = {row["run_id"]: row for row in sql(RUNS).to_dicts()}
            self.made |= dict.fromkeys(self.runs.keys() - self.made.keys(), delivery)
            for claim, query in DISAGREEMENTS.items():
                assert sql(query).is_empty(), claim
            assert self.erased.isdisjoint(sql(STORED).rows())
            for run_id, run in self.runs.items():
                if run["is_current"] and run_id not in self.released and run_id not in self.appeals:
                    standing = [each["calibration"] for each in self.runs.values() if each["is_current"]]
                    assert run["standard_run_id"] in (None, *standing)
                    own = f"where run_id = '{run_id}'"
                    levels = sql(LEVEL_RULE.format(own)).row(0)
                    basis = (of(run), replace(self.made[run_id], file=""), run["standard_run_id"], levels)
                    self.check_groups(run, basis, sql(GROUPS.format(own)))

    def check_groups(self, run, basis, groups):
        """Their figures are their students', unless the run differs from a release in a few scripts alone."""
        own = marked(self.made[run["run_id"]], run["exam"])
        alike = {run_id: each for run_id, each in self.released.items() if each.basis == basis}
        near = {run_id: each for run_id, each in alike.items() if 0 < differing(own, each.counted) < FEWEST}
        if source := next((each for each in near.values() if each.groups.equals(groups)), None):
            self.seen["groups", "kept"] += groups.height > 0
        else:
            assert are_true(groups, own)
            is_repeat = any(not differing(own, each.counted) for each in alike.values())
            assert is_repeat or groups.is_empty() or near.keys().isdisjoint(self.runs)
        self.seen["groups", "rounded"] += groups["total_step"].sum() > 0
        self.released[run["run_id"]] = Release(basis, groups, source.counted if source else own)


def of(run):
    return run["exam"], run["year"]


def marked(delivery, exam):
    """Each student's marks, by the key and the sitting, worked out here."""
    rows, term = scripts(delivery.year, delivery.file), exam.partition("@")[2]
    rows = rows.filter(term=int(term)) if term else rows.unique("student_id", keep="last")
    keys = dict.fromkeys(ITEMS, "A") | {ITEMS[-1]: delivery.key}
    rows = rows.with_columns(pl.col(item).is_in(key.split("|")) for item, key in keys.items())
    weight = pl.col("weight") if delivery.has_weights else pl.lit(1.0)
    return rows.with_columns(total=pl.sum_horizontal(ITEMS), weight=weight)


def differing(ours, theirs):
    return ours.join(theirs, ("student_id", *ITEMS), "anti").height


def are_true(groups, students):
    for column, name, mean, step in groups.drop_nulls("mean_total")[:, :4].rows():
        own = students.filter(students[column].eq_missing(name))
        if abs(np.average(own["total"], weights=own["weight"]) - mean) > step / 2 + 1e-9:
            return False
    return True


@contextmanager
def sharing_work(folder):
    """The same inputs give the same outputs, so the sequences share finished steps."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tasks.intake.opening.Work", lambda inputs, _=None, *stop: Work(inputs, folder, *stop))
        patch.setattr("os.fsync", lambda descriptor: None)
        yield


def run_sequences(seeds, length=10):
    """Gives what happened, by command and outcome."""
    seen = Counter()
    with tempfile.TemporaryDirectory() as shared, sharing_work(Path(shared)):
        for seed in seeds:
            with tempfile.TemporaryDirectory() as folder:
                sequence = Sequence(seed, Path(folder), seen)
                try:
                    sequence.play(length)
                except Exception as fault:
                    fault.add_note("\n".join([f"Seed {seed}:", *sequence.log]))
                    raise
            seen["sequences", "done"] += 1
    return seen
