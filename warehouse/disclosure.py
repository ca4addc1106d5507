"""Disclosure control between versions: no two may be subtracted to reveal a few students of a group.

A group's figure times its size is close to a sum over its students. So a version that differs from a released
one in fewer than `min_students` scripts, and in nothing else, keeps the released figures. Every group keeps
them, since the cohort's own figures are new: one group that stood still would say where the few are.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import polars as pl

from warehouse import schema
from warehouse.erasure import erased_among, erasures_of
from warehouse.errors import Damage
from warehouse.fingerprints import fingerprint
from warehouse.folders import Folder
from warehouse.integrity import damaged_files, naming_damage
from warehouse.manifests import Manifest
from warehouse.marks import pattern_marks
from warehouse.readers.settings import FileFormat
from warehouse.readers.tables.keys import KEY_FILE
from warehouse.schema import RUN, Table
from warehouse.schema.amendments import AMENDMENTS, KEPT_GROUPS
from warehouse.schema.comparisons import DECLARED_ANCHORS, STANDARDS
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY
from warehouse.schema.groups import GROUP_LEVELS, GROUPS, KEY, ROUNDED_GROUPS
from warehouse.schema.growth import ABILITY_GROWTH, GROUP_TRANSITIONS, GROWTH, GROWTH_FIT, GROWTH_SITTINGS
from warehouse.schema.hierarchy import HIERARCHY_EDGES
from warehouse.schema.inputs import INTAKE, ITEMS, QMATRIX, QMATRIX_STEPS, STUDENTS
from warehouse.schema.levels import LEVEL_CUTS, LEVELS
from warehouse.snapshot import Erasure
from warehouse.store import Warehouse

KEPT = "kept.json"  # in a folder that has kept figures
ALL_GROUPS = "groups"
MEANS = ("leavers_score", "stayers_score")
IRRELEVANT_SETTINGS = {  # settings that change a group's figures only by changing the scripts, if at all
    "responses": {*FileFormat.model_fields, "tables_encoding", "decimal", "id", "accept"},
    "levels": {"names", "descriptors", "count"},
}


class KeptFrom(NamedTuple):
    """Where figures that were carried over came from."""

    source: str  # the run or growth that the figures were computed for
    changed: int  # students who have joined, left or been re-marked since


@dataclass(frozen=True)
class FigureSet:
    """One version of some figures of a run or a growth, and what they were computed from."""

    folder: Folder
    name: str  # of the figures, within the folder
    basis: str  # a fingerprint of all but the scripts
    students: int  # erased ones too
    scripts: Callable[[], pl.DataFrame]  # `student_id`, and whatever else the figures depend on


def kept_figures(folder: Folder) -> dict[str, KeptFrom]:
    """Gives the origin of each set of figures that the folder carried over, by the set's name."""
    stored = json.loads(folder.attachment(KEPT)) if folder.has_attachment(KEPT) else {}
    return {name: KeptFrom(*each) for name, each in stored.items()}


def suppressed_so_far(warehouse: Warehouse, exam: str, year: int) -> list[tuple[str, str | None]]:
    """Lists the groups that the cohort's current run hides or rounds, each with its column."""
    if entry := warehouse.snapshot().current_run(exam, year):
        with suppress(Damage), naming_damage((run := warehouse.folder(entry)).path):
            hidden, rounded = run.read_or_empty(GROUPS).filter("is_hidden"), run.read_or_empty(ROUNDED_GROUPS)
            return [*hidden.select(KEY).rows(), *rounded.select(KEY).rows()]
    return []


def keep_run_figures(warehouse: Warehouse, draft: Folder, manifest: Manifest) -> Folder | None:
    """Copies in the group tables of a released run that differs in too few scripts, and gives that run."""
    if not (nearest := _nearest_run(warehouse, draft, manifest)):
        return None
    for table in _group_tables():
        _copy(table, nearest[0].folder, draft)
    shares = draft.read(LEVELS).select(
        "level", cohort_share=pl.col("ability_students") / pl.sum("ability_students")
    )
    draft.write(GROUP_LEVELS, draft.read(GROUP_LEVELS).update(shares, "level"))
    _record(draft, ALL_GROUPS, nearest[1])
    return nearest[0].folder


def reveals_students(warehouse: Warehouse, run: Folder) -> bool:
    """Says whether a sealed run has group figures of its own, where it should now keep released ones."""
    return not kept_figures(run) and bool(_nearest_run(warehouse, run, Manifest.read(run.path)))


def keep_growth_figures(warehouse: Warehouse, runs: Sequence[Folder], growth: Folder) -> None:
    """Keeps a growth's released figures: the groups' changes, and each sitting's two mean scores."""
    snapshot, cohorts = warehouse.snapshot(), set(map(_cohort, runs))
    released: list[FigureSet] = []
    for entry in (each for each in snapshot.products if each.kind == GROWTH):
        old, own = warehouse.folder(entry), [warehouse.folder(snapshot.find(each)) for each in entry.run_ids]
        if not cohorts.isdisjoint(map(_cohort, own)) and not damaged_files(*(f.path for f in (old, *own))):
            released += _growth_versions(old, own)
    erasures, fewest = erasures_of(cohorts, snapshot.erasures), _fewest(Manifest.read(runs[-1].path))
    for new in _growth_versions(growth, runs):
        if nearest := _nearest(new, released, erasures, fewest):
            if new.name == ALL_GROUPS:
                _copy(GROUP_TRANSITIONS, nearest[0].folder, growth)
                _copy_abilities(nearest[0].folder, growth)
            else:
                _copy_means(new.name, nearest[0].folder, growth)
            _record(growth, new.name, nearest[1])


def _nearest(
    new: FigureSet, released: Iterable[FigureSet], erasures: Sequence[Erasure], fewest: int
) -> tuple[FigureSet, KeptFrom] | None:
    """Finds the version whose figures must be kept. Changes add up over versions that kept theirs."""
    found = []
    for old in (each for each in released if (each.name, each.basis) == (new.name, new.basis)):
        source, changed = kept_figures(old.folder).get(old.name, (old.folder.path.name, 0))
        found.append((old, KeptFrom(source, changed + _differing(new, old, erasures, fewest))))
    nearest = min(found, key=lambda each: each[1].changed, default=None)
    return nearest if nearest and 0 < nearest[1].changed < fewest else None


def _differing(new: FigureSet, old: FigureSet, erasures: Sequence[Erasure], most: int) -> int:
    """Counts the students who are in only one version, or differ in the two. Past `most` it is a bound."""
    both = pl.concat([new.scripts(), old.scripts()])
    ids = both.filter(both.is_unique())["student_id"].unique()
    if len(ids) >= most + len(erasures):
        return len(ids)
    gone = erased_among(ids, erasures)  # a draft may still list them

    def erased(version: FigureSet) -> int:
        return (
            version.students
            - version.scripts().filter(~pl.col("student_id").is_in(gone))["student_id"].n_unique()
        )

    # Whether an erased student's script has changed can no longer be seen, so it may have.
    return max(len(ids) - len(gone) + abs(erased(new) - erased(old)), min(len(gone), 1))


def _nearest_run(warehouse: Warehouse, run: Folder, manifest: Manifest) -> tuple[FigureSet, KeptFrom] | None:
    snapshot = warehouse.snapshot()
    others = [warehouse.folder(each) for each in snapshot.released_runs(*_cohort(run))]
    if not (others and run.has(GROUPS)):
        return None
    whole = (each for each in others if not damaged_files(each.path))
    released = (_run_version(each, Manifest.read(each.path)) for each in whole)
    erasures = erasures_of([_cohort(run)], snapshot.erasures)
    return _nearest(_run_version(run, manifest), released, erasures, _fewest(manifest))


def _run_version(run: Folder, manifest: Manifest) -> FigureSet:
    def counted() -> pl.DataFrame:
        """A run's figures count no late script, and a re-marked one as it was before."""
        amended = run.read_or_empty(AMENDMENTS)
        is_remarked = pl.col("student_id").is_in(amended["student_id"].implode())
        on_time = _scripts(run).join(amended.filter(kind="late"), "student_id", "anti")
        return on_time.with_columns(script=pl.when(~is_remarked).then("script"))

    basis = fingerprint(manifest.cogpath_version, _basis(run, manifest))
    return FigureSet(run, ALL_GROUPS, basis, run.read(INTAKE)["students"].item(), cache(counted))


def _growth_versions(growth: Folder, runs: Sequence[Folder]) -> Iterator[FigureSet]:
    bases = [fingerprint(_cohort(run), _basis(run, Manifest.read(run.path))) for run in runs]

    @cache
    def sat(place: int) -> pl.DataFrame:
        later = (sat(each)["student_id"].implode() for each in range(place + 1, len(runs)))
        return _scripts(runs[place]).with_columns(
            stays=pl.any_horizontal(False, *map(pl.col("student_id").is_in, later))
        )

    def everyone() -> pl.DataFrame:
        return pl.concat(sat(place).with_columns(sitting=place) for place in range(len(runs)))

    students = growth.read(GROWTH_FIT)["students"].item()
    yield FigureSet(growth, ALL_GROUPS, fingerprint(bases), students, cache(everyone))
    for place, (name, students) in enumerate(_sittings(growth).select("name", "students").rows()):
        yield FigureSet(growth, name, bases[place], students, partial(sat, place))


def _sittings(growth: Folder) -> pl.DataFrame:
    """Gives each sitting a `name` that, unlike its label, does not depend on which others are followed."""
    return growth.read(GROWTH_SITTINGS).with_columns(name=pl.format("{} {}", "year", "sat_exam"))


def _scripts(run: Folder) -> pl.DataFrame:
    """Gives each student's `script`: a hash of their marks, weight and groups."""
    students, marks = run.read(STUDENTS), pattern_marks(run)
    hashes = marks.select(sorted(marks.columns)).hash_rows().gather(students["pattern"])
    rows = students.drop("student_id").with_columns(pattern=hashes)
    return students.select("student_id", script=rows.hash_rows())


def _basis(run: Folder, manifest: Manifest) -> str:
    """Fingerprints all but the scripts. The key, Q-matrix and standard count by content, not by file."""
    settings = {
        name: own for name, own in manifest.settings.items() if name not in ("expectations", "attributes")
    }
    for section, idle in IRRELEVANT_SETTINGS.items():
        settings[section] = {name: own for name, own in settings[section].items() if name not in idle}
    stated = (QMATRIX, QMATRIX_STEPS, HIERARCHY_EDGES, DECLARED_ANCHORS, STANDARDS)
    tables = [run.read_or_empty(table).sort(pl.all()).rows() for table in stated]
    tables.append(run.read(ITEMS).select("item", "passage").drop_nulls().sort("item").rows())
    key = json.loads(run.attachment(KEY_FILE)) if run.has_attachment(KEY_FILE) else None
    # These two say by which rule the levels were cut, and at which totals.
    levels = (
        run.read(LEVEL_CUTS)["score_from"].to_list(),
        run.read_or_empty(ATTRIBUTE_MASTERY)["is_determined"].any(),
    )
    return fingerprint(settings, tables, key, levels)


def _copy(table: Table, released: Folder, draft: Folder) -> None:
    """Copies a table, without the rows on any attribute that the two do not both measure and determine."""
    if draft.has(table):
        rows, own = released.read_or_empty(table), draft.read(table)
        if subject := [name for name in ("attribute", "is_determined", "to_sitting") if name in own.columns]:
            rows = rows.join(own, subject, "semi", nulls_equal=True, maintain_order="left")
        draft.write(table, rows)


def _copy_abilities(released: Folder, growth: Folder) -> None:
    """Copies the groups' changes in ability, where everyone's is still measured. Everyone's stays new."""
    everyone = growth.read(ABILITY_GROWTH).filter(pl.col("grouped_by").is_null())
    kept = released.read_or_empty(ABILITY_GROWTH).drop_nulls("grouped_by")
    kept = kept.join(everyone.drop_nulls("change"), "to_sitting", "semi", maintain_order="left")
    growth.write(ABILITY_GROWTH, pl.concat([everyone, kept]))


def _copy_means(name: str, released: Folder, growth: Folder) -> None:
    means = _sittings(released).filter(name=name).select("name", *MEANS)
    growth.write(GROWTH_SITTINGS, _sittings(growth).update(means, "name", include_nulls=True).drop("name"))


def _record(folder: Folder, name: str, kept: KeptFrom) -> None:
    folder.attach(KEPT, json.dumps(kept_figures(folder) | {name: kept}).encode())


def _cohort(run: Folder) -> tuple[str, int]:
    return str(run.labels["exam"]), int(run.labels["year"])


def _fewest(manifest: Manifest) -> int:
    return int(manifest.settings["groups"]["min_students"])


def _group_tables() -> list[Table]:
    tables = (table for table in schema.tables(RUN) if table is not KEPT_GROUPS)
    return [table for table in tables if set(KEY) <= {column.name for column in table.columns}]
