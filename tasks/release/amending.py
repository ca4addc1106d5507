"""Stores a copy of a released run in which a few scripts are new or re-marked, and nobody else differs."""

import shutil

import polars as pl

from cdm_engine.findings import note
from tasks.release.checking import require_valid
from tasks.release.products import publisher
from tasks.release.script_checks import check_scripts
from tasks.release.scripts import ScriptFile, scored
from tasks.reports.pages.cohort import write_cohort_report
from tasks.runtime.rows import english, finding_row
from tasks.runtime.stored import StoredRun
from warehouse import schema
from warehouse.erasure import erasures_of
from warehouse.errors import Refusal
from warehouse.files import checksum
from warehouse.fingerprints import fingerprint
from warehouse.folders import Folder, Scratch
from warehouse.integrity import naming_damage, require_whole
from warehouse.manifests import AMENDS, APPEALS, CALIBRATION, Manifest
from warehouse.migration import older_runs
from warehouse.readers.layout.scripts import settings_for_scripts
from warehouse.readers.names import fold
from warehouse.readers.scoring.codebooks import StoredAnswers, merge
from warehouse.schema import RUN, Table
from warehouse.schema.amendments import AMENDMENTS
from warehouse.schema.inputs import ANSWER_CODES, ITEM_MARKS, PATTERNS, SCRIPTS, STUDENTS
from warehouse.schema.runs import FINDINGS
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse

NOTICE = note("results.amended", "amendments")


def amend(warehouse: Warehouse, current: RunEntry, given: ScriptFile) -> RunEntry:
    """Stores the amended run, held for approval. The scripts must have the run's groups and weights."""
    released = StoredRun(warehouse.folder(current))
    require_whole(released.folder.path)  # or the new manifest would vouch for damaged files
    added = {CALIBRATION: released.calibration_id, AMENDS: current.run_id, APPEALS: checksum(given.path)}
    cohort = released.study.responses
    if "row" in map(fold, settings_for_scripts(cohort, given.settings).ids):
        raise Refusal("The students are known only by their rows, so nothing says whose scripts these are.")
    if own := given.settings:
        needed = {"groups": cohort.groups, "weight": cohort.weight and (own.weight or cohort.weight)}
        given = given._replace(settings=own.model_copy(update=needed))
    run_id = fingerprint(added, *([own.model_dump(mode="json")] if own else []))
    entry = RunEntry(current.exam, current.year, run_id, wording=current.wording)
    scripts = scored(released, given)
    _check(warehouse, current, scripts)
    with warehouse.draft() as draft:
        _write(released, scripts, Folder(draft, entry.labels))
        Manifest(entry.labels, released.manifest.inputs | added, released.manifest.settings).seal(draft)
        publisher(warehouse).publish(entry, draft, hold=True)
    stored = warehouse.snapshot().find(entry.run_id)
    write_cohort_report(warehouse, stored)
    return stored


def _check(warehouse: Warehouse, current: RunEntry, scripts: Scratch) -> None:
    snapshot = warehouse.snapshot()
    others = [
        warehouse.folder(run) for run in snapshot.current_runs(current.exam) if run.year != current.year
    ]
    erasures = erasures_of([(current.exam, current.year)], snapshot.erasures)
    with naming_damage(*(other.path for other in others)):
        check_scripts(scripts, warehouse.folder(current), others, erasures)


def _write(released: StoredRun, scripts: Scratch, amended: Folder) -> None:
    numbers = _numbers(released.folder, scripts)
    changed = _students(released, scripts, numbers) | {FINDINGS: _findings(released.folder)}
    changed[ITEM_MARKS] = scripts.read(ITEM_MARKS)  # a script may have a mark that nobody had
    for table in schema.tables(RUN):
        if table in changed:
            amended.write(table, changed[table])
        elif released.folder.has(table):
            rows = released.folder.read(table)
            amended.write(table, _extended(table, rows, scripts, numbers) if scripts.has(table) else rows)
    for name in released.manifest.files:
        if not name.endswith(".parquet"):
            shutil.copyfile(released.folder.path / name, amended.path / name)
    require_valid(amended, RUN)


def _numbers(released: Folder, scripts: Scratch) -> pl.DataFrame:
    """The `number` of each of the scripts' patterns in the amended run, where new ones come last."""
    known = released.read(PATTERNS).select("answers", number="pattern")
    is_new = pl.col("number").is_null()
    return (
        scripts.read(PATTERNS)
        .join(known, "answers", "left", maintain_order="left")
        .select("pattern", is_new=is_new, number=pl.coalesce("number", known.height - 1 + is_new.cum_sum()))
    )


def _extended(table: Table, rows: pl.DataFrame, scripts: Scratch, numbers: pl.DataFrame) -> pl.DataFrame:
    """Appends the rows of the new patterns, in order of attribute and then pattern.

    They count no students, so no figure changes.
    """
    more = _renumbered(scripts.read(table), numbers.filter("is_new"))
    more = more.with_columns(students=0, weight=0) if table is PATTERNS else more
    rows = pl.concat([rows, more], how="vertical_relaxed")
    if "attribute" not in rows.columns:
        return rows
    return rows.sort(pl.int_range(pl.len()).min().over("attribute"), "pattern")


def _students(released: StoredRun, scripts: Scratch, numbers: pl.DataFrame) -> dict[Table, pl.DataFrame]:
    before, given = released.folder.read(STUDENTS), _renumbered(scripts.read(STUDENTS), numbers)
    given = given.cast(before.schema).join(before, before.columns, "anti", nulls_equal=True)
    if given.is_empty():
        raise Refusal(f"Run {released.run_id} already has these scripts, with the same marks.")
    kind = pl.when(pl.col("student_id").is_in(before["student_id"].implode())).then(pl.lit("re-marked"))
    rows = given.select(
        "student_id", kind=kind.otherwise(pl.lit("late")), amended_run_id=pl.lit(released.run_id)
    )
    earlier = [released.folder.read(AMENDMENTS)] if released.folder.has(AMENDMENTS) else []
    return {
        STUDENTS: pl.concat([before.join(given, "student_id", "anti"), given]).sort("student_id"),
        AMENDMENTS: pl.concat([*earlier, rows]),
        **_answers(released.folder, scripts, given),
    }


def _answers(released: Folder, scripts: Scratch, changed: pl.DataFrame) -> dict[Table, pl.DataFrame]:
    """The run's stored answers, with those of the changed scripts added or put in their place."""
    late = StoredAnswers(
        scripts.read(SCRIPTS).join(changed, "student_id", "semi"), scripts.read(ANSWER_CODES)
    )
    if stored := older_runs.stored_answers(released):
        late = merge(StoredAnswers(*stored), late)
    return {SCRIPTS: late.scripts, ANSWER_CODES: late.answer_codes}


def _findings(released: Folder) -> pl.DataFrame:
    notice = pl.DataFrame([finding_row(NOTICE, english({})) | {"step": "amendments"}])
    return pl.concat([released.read(FINDINGS).filter(pl.col("step") != "amendments"), notice], how="diagonal")


def _renumbered(rows: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
    joined = rows.join(numbers, "pattern", maintain_order="left")
    return joined.with_columns(pattern="number").select(rows.columns)
