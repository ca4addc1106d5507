"""Keeps two runs of one cohort from revealing a few students when their group figures are subtracted.

A group's figure times its size is close to a sum over its students. So if a group differs from a released
run's by fewer than `min_students`, and nothing else moved, the difference of the two sums describes those
few. Such a group keeps its released figures.
"""

from collections.abc import Iterator, Sequence

import polars as pl

from warehouse import schema
from warehouse.folders import Folder
from warehouse.integrity import damaged_files
from warehouse.manifests import Manifest
from warehouse.marks import pattern_marks
from warehouse.schema import RUN, Table
from warehouse.schema.amendments import AMENDMENTS, KEPT_GROUPS
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY, PATTERN_MASTERY
from warehouse.schema.groups import GROUP_LEVELS, GROUPS, KEY
from warehouse.schema.inputs import ITEM_MARKS, ITEMS, PATTERNS, STUDENTS

# Kept figures must still be right. So none are kept once a refit has moved the other students' mastery
# probabilities, or the cohort's shares of the levels, by more than this on average. It is a third of the
# standard error of a school of 70, and a shift of that size in 50 students outweighs any one of them.
LITTLE = 0.02
READ = (STUDENTS, PATTERNS, ITEMS, ITEM_MARKS, PATTERN_MASTERY, AMENDMENTS)


def keep_released_figures(draft: Folder, released: Sequence[Folder], fewest: int) -> pl.DataFrame:
    """Rewrites the draft's group tables. Gives the groups that were kept, as `kept_groups` records them."""
    kept = _exposed(draft, released, fewest)
    for run in released:
        if (groups := kept.filter(kept_run_id=run.labels["run_id"])).height:
            for table in _group_tables():
                if draft.has(table) and (table is not GROUP_LEVELS or _has_same_levels(draft, run)):
                    _replace_rows(table, draft, run, groups)
    if kept.height:
        draft.write(KEPT_GROUPS, kept)
    return kept


def reveals_students(run: Folder, released: Sequence[Folder]) -> bool:
    """Whether a sealed run would have kept further groups, had all of these been released before it."""
    if not (released and run.has(GROUPS)):
        return False
    exposed = _exposed(run, released, _fewest(run))
    kept = run.read_or_empty(KEPT_GROUPS)
    return bool(exposed.join(kept, KEY, "anti", nulls_equal=True).height)


def _exposed(run: Folder, released: Sequence[Folder], fewest: int) -> pl.DataFrame:
    """Each shown group is set against the released run that it is nearest to: the latest, if several are."""
    none = run.read_or_empty(KEPT_GROUPS).clear()
    if not run.has(GROUPS):
        return none
    changes = [each for other in reversed(released) for each in _changes(run, other, fewest)]
    if not changes:
        return none
    nearest = pl.concat(changes).sort("changed", maintain_order=True).unique(KEY, keep="first")
    few = nearest.filter(pl.col("changed") < fewest)
    would_tell = (pl.col("changed") > 0) | pl.col("covers")
    return few.filter(would_tell, ~pl.col("is_hidden")).select(none.columns).sort(KEY)


def _changes(run: Folder, other: Folder, fewest: int) -> Iterator[pl.DataFrame]:
    """Per group of both runs, the students who joined, left or answered otherwise. Nothing if much moved."""
    needed = {table.name for table in (*READ, *_group_tables(), KEPT_GROUPS)} | {"manifest"}
    if not other.has(GROUPS) or any(f.name.partition(".")[0] in needed for f in damaged_files(other.path)):
        return
    ours, theirs = _students(run), _students(other)
    if not _moved_little(run, other, ours.join(theirs, ("student_id", "answers"), suffix=" before")):
        return
    covers = pl.col("is_hidden") & (_fewest(other) <= fewest)  # shown now, it would give the others away
    before = other.read(GROUPS).select(*KEY, covers=covers, before="students")
    groups = run.read(GROUPS).join(before, KEY, nulls_equal=True)
    if groups.is_empty():
        return
    amended = other.read_or_empty(AMENDMENTS)
    counts = [_counts(ours, theirs, amended, column) for column in groups["grouped_by"].unique()]
    counts.append(
        other.read_or_empty(KEPT_GROUPS).select(*KEY, "changed")
    )  # since its own figures were computed
    changed = pl.concat(counts).group_by(KEY).sum()
    resized = (pl.col("students") - pl.col("before")).abs()  # an erased student shows only here
    yield groups.join(changed, KEY, "left", nulls_equal=True).select(
        *KEY,
        "is_hidden",
        "covers",
        kept_run_id=pl.lit(other.labels["run_id"]),
        changed=pl.max_horizontal("changed", resized, 0),
    )


def _counts(ours: pl.DataFrame, theirs: pl.DataFrame, amended: pl.DataFrame, column: str) -> pl.DataFrame:
    """An amended script counts as changed, since no released figure has it."""
    script = ("student_id", "answers", "weight", f"group {column}")
    counted = theirs.join(amended, "student_id", "anti")
    differing = [
        one.join(other, script, "anti", nulls_equal=True).select("student_id", group_name=script[-1])
        for one, other in ((ours, counted), (counted, ours))
    ]
    counts = pl.concat(differing).unique().group_by("group_name").agg(changed=pl.len().cast(pl.Int64))
    return counts.select(pl.lit(column).alias("grouped_by"), "group_name", "changed")


def _students(run: Folder) -> pl.DataFrame:
    """Their `answers` are a hash of their marks."""
    own = [column.name for column in STUDENTS.columns]
    students = run.read(STUDENTS).select(*own, pl.exclude(own).name.prefix("group "))
    marks = pattern_marks(run)
    return students.with_columns(
        answers=marks.select(sorted(marks.columns)).hash_rows().gather(students["pattern"])
    )


def _moved_little(run: Folder, other: Folder, unchanged: pl.DataFrame) -> bool:
    """An attribute that is not determined may move with any refit, and says nothing of the others."""
    ours, theirs = (
        each.read_or_empty(PATTERN_MASTERY).select("pattern", "attribute", "probability")
        for each in (run, other)
    )
    if unchanged.is_empty() or set(ours["attribute"].unique()) != set(theirs["attribute"].unique()):
        return False
    pairs = unchanged.group_by("pattern", "pattern before").len().join(ours, "pattern")
    pairs = pairs.join(theirs, left_on=("pattern before", "attribute"), right_on=("pattern", "attribute"))
    shift = (pl.col("probability") - pl.col("probability_right")).abs()
    shifts = pairs.group_by("attribute").agg(shift=shift.dot("len") / pl.sum("len"))
    shifts = shifts.join(run.read_or_empty(ATTRIBUTE_MASTERY).filter("is_determined"), "attribute", "semi")
    return bool((shifts["shift"] <= LITTLE).all())


def _has_same_levels(run: Folder, other: Folder) -> bool:
    ours, theirs = (
        each.read_or_empty(GROUP_LEVELS).unique("level", keep="first").sort("level")["cohort_share"]
        for each in (run, other)
    )
    return theirs.is_empty() or (len(ours) == len(theirs) and bool(((ours - theirs).abs() <= LITTLE).all()))


def _replace_rows(table: Table, draft: Folder, run: Folder, groups: pl.DataFrame) -> None:
    """The groups stay in their order."""
    own = draft.read(table)
    order = draft.read(GROUPS).select(KEY)
    rows = [
        own.join(groups, KEY, "anti", nulls_equal=True, maintain_order="left"),
        run.read_or_empty(table).join(groups, KEY, "semi", nulls_equal=True, maintain_order="left"),
    ]
    ordered = order.join(pl.concat(rows), KEY, nulls_equal=True, maintain_order="left_right")
    draft.write(table, ordered)


def _fewest(run: Folder) -> int:
    return int(Manifest.read(run.path).settings["groups"]["min_students"])


def _group_tables() -> list[Table]:
    tables = (table for table in schema.tables(RUN) if table is not KEPT_GROUPS)
    return [table for table in tables if set(KEY) <= {column.name for column in table.columns}]
