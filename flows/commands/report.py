"""`cogpath report`"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from flows.options import FILE, exam_option, warehouse_option
from warehouse.errors import Refusal

if TYPE_CHECKING:
    from tasks.reports.contents.results import Results
    from warehouse.snapshot import RunEntry, Snapshot

PAGES = (".html", ".htm")
DOCUMENTS = (*PAGES, ".svg", ".pdf", ".doc", ".docx", ".xlsx", ".csv", ".zip")
CLASHES = {"trend": {"groups", "run", "year"}, "technical": {"groups"}}


def _groups(_context: click.Context, _option: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    groups = {column: value for column, sign, value in (each.partition("=") for each in given) if sign}
    if len(groups) < len(given):
        raise click.BadParameter("Give each column once, with its value, as in school=North.")
    return groups


@click.command()
@exam_option
@click.option("--year", type=int, metavar="YEAR", help="The year it was sat. Not for --trend or --growth.")
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    help="An .html file; an .svg for the pathway map alone; with --each, a folder.",
)
@click.option(
    "--student", "ids", multiple=True, metavar="ID", help="Their report. Repeat it for several side by side."
)
@click.option(
    "--score", type=float, help="Students with this total score and different states, side by side."
)
@click.option(
    "--group",
    "groups",
    multiple=True,
    callback=_groups,
    metavar="COLUMN=VALUE",
    help="The report for a school or class. Repeat it to narrow down.",
)
@click.option("--each", type=click.Choice(["student", "group"]), help="A report for every one of them.")
@click.option("--by", multiple=True, metavar="COLUMN", help="With --each: the groups, such as school.")
@click.option("--technical", is_flag=True, help="The evidence behind the results, for a regulator.")
@click.option("--trend", is_flag=True, help="What changed over the years.")
@click.option("--growth", is_flag=True, help="What the same students gained; also by student or group.")
@click.option("--run", metavar="RUN", help="A held or replaced run.  [default: the current one]")
@click.option(
    "--language", metavar="CODE", help="en, zh, or one that the study file adds.  [default: the study file's]"
)
@click.option("--study", type=FILE, help="Take the title, names and other words from this study file.")
@warehouse_option
def report(
    exam: str,
    year: int | None,
    out: Path,
    ids: tuple[str, ...],
    score: float | None,
    groups: dict[str, str],
    each: str | None,
    by: tuple[str, ...],
    technical: bool,
    trend: bool,
    growth: bool,
    run: str | None,
    language: str | None,
    study: Path | None,
    warehouse: Path,
) -> None:
    """Write a report as one HTML file: for the board, a regulator, a school or a student, or the trend.

    --group also narrows --each, --student and --score, and `--group school=` means those with no school. If
    class names repeat from school to school, give both columns.

    `--each student` writes a ZIP file per group, into a new or empty folder. A file is named after its id or
    group. A name that is unsafe or too long is cleaned, and ends in ~ and a digest.
    """
    from tasks.reports.contents.results import Results, untranslated
    from tasks.study import Study
    from warehouse.destinations import check_outside
    from warehouse.store import Warehouse

    _check_options(**click.get_current_context().params)
    store, wording = Warehouse.open(warehouse), Study.load(study).wording if study else None
    check_outside(store, out)
    if growth:
        from tasks.reports.contents.growth import GrowthResults
        from tasks.reports.pages.growth import growth_report, write_growth_reports

        followed = GrowthResults.of(store, exam, language)
        if each:
            click.echo(f"Wrote {write_growth_reports(followed, each, by, groups, out):,} reports in {out}.")
        else:
            _save(growth_report(followed, ids, groups), out)
        return
    if trend:
        from tasks.reports.pages.trend import trend_report

        _save(trend_report(store, exam, language, wording), out)
        return
    results = Results.of(store, _find_run(store.snapshot(), exam, year, run), language, wording)
    for line in untranslated(results):
        click.echo(line, err=True)
    if each:
        from tasks.reports.pages.bundles import write_class_reports, write_student_bundles

        write = write_student_bundles if each == "student" else write_class_reports
        click.echo(f"Wrote {write(results, by, groups, out):,} reports in {out}.")
    elif technical:
        from tasks.reports.pages.technical import technical_report

        _save(technical_report(results, store), out)
    elif out.suffix.lower() == ".svg":
        from tasks.reports.charts.pathway_map import PathwayMap

        if len(results.determined) < 2:
            raise Refusal("This run determines fewer than two skills, so it has no pathway map.")
        _save(PathwayMap(results).picture(), out)
    else:
        _save(_page(results, ids, score, groups), out)


def _check_options(out: Path, **given: Any) -> None:
    stated = {name for name, value in given.items() if value not in (None, (), {}) and value is not False}
    kinds, suffix = stated & {"ids", "score", "each", "technical", "trend"}, out.suffix.lower()
    if len(kinds) > 1 or any(stated & CLASHES[kind] for kind in kinds & CLASHES.keys()):
        raise click.UsageError(
            "Give one of --student, --score, --each, --technical and --trend. "
            "The last two cover all students, and a trend all years."
        )
    if "growth" in stated and (
        stated & {"year", "run", "study"} or kinds - {"ids", "each"} or suffix == ".svg"
    ):
        raise click.UsageError(
            "--growth covers all the sittings that are followed. Give it only --student, --group or --each."
        )
    if "by" in stated and "each" not in stated:
        raise click.UsageError("--by goes with --each student or --each group.")
    if "each" in stated and suffix in DOCUMENTS:
        raise click.UsageError(f"--each writes a folder of reports, so --out cannot end in {out.suffix}.")
    is_map = suffix == ".svg" and not (kinds or "groups" in stated)
    if not ("each" in stated or is_map or suffix in PAGES):
        raise click.UsageError("A report is an .html file, which a browser can print to PDF. Name it so.")


def _find_run(snapshot: "Snapshot", exam: str, year: int | None, run_id: str | None) -> "RunEntry":
    if run_id is None:
        if year is None:
            raise click.UsageError("Give --year, or --trend for all years.")
        return snapshot.require_current(exam, year)
    run = snapshot.find(run_id)
    if run.exam != snapshot.spelling(exam) or year not in (None, run.year):
        raise Refusal(f"Run {run.run_id} is of {run.exam} {run.year}. `cogpath runs` lists what is stored.")
    return run


def _page(results: "Results", ids: Sequence[str], score: float | None, groups: dict[str, str]) -> str:
    if not (ids or groups or score is not None):
        from tasks.reports.pages.cohort import cohort_report

        return cohort_report(results)
    from tasks.reports.contents.roster import contrasting, roster, students
    from tasks.reports.pages.classes import ClassPages
    from tasks.reports.pages.students import StudentPages, side_by_side

    rows = roster(results, ids, groups)
    chosen = list(students(rows)) if score is None else contrasting(rows, score)
    if not ids and score is None:
        return ClassPages(results).page(groups, chosen)
    return side_by_side(results, chosen) if len(chosen) > 1 else StudentPages(results).page(chosen[0])


def _save(page: str, out: Path) -> None:
    from warehouse.destinations import writing

    with writing(out) as draft:
        draft.write_text(page, "utf-8")
    click.echo(f"Wrote {out}.")
