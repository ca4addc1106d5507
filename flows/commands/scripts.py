"""`cogpath score` and `amend`"""

import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from flows.options import FILE, exam_option, format_option, key_option, warehouse_option, year_option

if TYPE_CHECKING:
    from tasks.release.scripts import ScriptFile

study_option = click.option("--study", type=FILE, help="A TOML file whose [responses] describe this file.")


@click.command()
@click.argument("responses", type=FILE)
@click.option("--calibration", type=FILE, help="A file from `cogpath export calibration`.")
@click.option("--exam", metavar="NAME", help="Or an exam of the warehouse,")
@click.option("--year", type=int, metavar="YEAR", help="and its year.")
@click.option("--out", type=click.Path(path_type=Path), help="A new folder for class and student reports.")
@study_option
@key_option
@format_option
@warehouse_option
def score(
    responses: Path,
    calibration: Path | None,
    exam: str | None,
    year: int | None,
    out: Path | None,
    study: Path | None,
    key: Path | None,
    style: str,
    warehouse: Path,
) -> None:
    """Score scripts with a released calibration, and store nothing."""
    from tasks.intake.calibration import opened_calibration
    from tasks.release.scripts import RESULTS, current_run, scored_class
    from tasks.reports.pages.classroom import write_classroom
    from warehouse import catalog
    from warehouse.destinations import check_outside
    from warehouse.queries import write_rows
    from warehouse.store import Warehouse

    with ExitStack() as stack:
        if calibration and not (exam or year):
            released, entry = stack.enter_context(opened_calibration(calibration))
        elif exam and year and not calibration:
            released, entry = current_run(store := Warehouse.open(warehouse), exam, year)
            if out:
                check_outside(store, out)
        else:
            raise click.UsageError("Give either --calibration, or --exam and --year.")
        # A page names those who are left out. A table cannot, so for that a faulty row refuses the file.
        scripts, class_list = scored_class(
            released, _script_file(responses, key, study), may_leave_out=bool(out)
        )
        if out:
            count = write_classroom(released, entry, scripts, out, class_list)
            click.echo(f"Wrote {out / 'class.html'}, and {count:,} students' pages in {out / 'students'}.")
            click.echo(f"To print them all, open {out / 'students.html'}.")
        else:
            connection = stack.enter_context(catalog.connect_draft(released.folder, scratch=scripts))
            write_rows(connection, RESULTS, style, sys.stdout)


@click.command()
@click.argument("responses", type=FILE)
@exam_option
@year_option
@study_option
@key_option
@warehouse_option
def amend(
    responses: Path, exam: str, year: int, study: Path | None, key: Path | None, warehouse: Path
) -> None:
    """Add late or re-marked scripts to a released year, changing nobody else.

    The file holds just those scripts, each one whole, laid out as the cohort's file was. A known id is a
    re-mark, and a new one a late script. The result is a held run, which can be approved only while the run
    that it amends is current.

    For a file in another layout, give --study. Its [responses] add to the cohort's or, if they state `id`,
    describe the file afresh. They cannot change the marking.

    \b
    It refuses:
    - a re-mark whose empty cells lose two answers, or that has lost its group;
    - a new id or group that is a known one but for case, punctuation or zeros;
    - an erased student's script, or scripts that are another stored year's;
    - ten or more re-marks, of which over a quarter lose marks and change over
      a tenth of the items;
    - ten or more new or much changed scripts that outnumber half the cohort.
    """
    from tasks.release import amending
    from tasks.release.standing import approval
    from tasks.reports.terminal.differences import describe
    from warehouse.store import Warehouse

    store = Warehouse.open(warehouse)
    current = store.snapshot().require_current(exam, year)
    amended = amending.amend(store, current, _script_file(responses, key, study))
    click.echo(describe(store, current, amended))
    click.echo(f"It is not current until `{approval(store, amended.run_id)}`.")


def _script_file(responses: Path, key: Path | None, study: Path | None) -> "ScriptFile":
    from tasks.release.scripts import ScriptFile
    from tasks.study import Study

    settings = Study.load(study).responses if study else None
    return ScriptFile(responses, key, settings, partial(click.echo, err=True))
