"""`cogpath validate`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from flows.options import FILE, warehouse_option

if TYPE_CHECKING:
    from tasks.runtime.work import Work
    from tasks.study import Study

LABELS = {"info": "Note", "warning": "Warning"}


@click.command()
@click.argument("responses", type=click.Path(exists=True, path_type=Path))
@click.option("--qmatrix", type=FILE, help="Which attributes each item requires.")
@click.option("--study", type=FILE, help="A TOML file of further settings.")
@click.option("--key", type=FILE, help="The answer key, if the responses are letters.")
@click.option("--hierarchy", type=FILE, help="Prerequisites among the attributes.")
@click.option("--passages", type=FILE, help="The items that share a passage or a stem.")
@click.option(
    "--exam", metavar="NAME", help="With --year: also check that no other year has these responses."
)
@click.option("--year", type=int, metavar="YEAR", help="The year it was sat.")
@click.option(
    "--write",
    type=click.Path(path_type=Path),
    metavar="STUDY",
    help="Save the settings and the layout as a new study file.",
)
@warehouse_option
def validate(
    responses: Path,
    study: Path | None,
    exam: str | None,
    year: int | None,
    write: Path | None,
    warehouse: Path,
    **files: Path | None,
) -> None:
    """Read and check one year's files as an ingest would, and store nothing.

    It exits with 1 if the load would be rejected. --write saves the id, the items and their worth, the
    encoding and the meaning of blanks, unless they differ between a folder's files. A run keeps the same in
    its folder, as layout.toml.
    """
    from tasks.intake.opening import checksums, cohorts_in
    from tasks.intake.responses import LAYOUT_SETTINGS
    from tasks.intake.years import OTHER_YEARS, other_years
    from tasks.runtime.inputs import Inputs
    from tasks.runtime.steps import PROGRESS, RESPONSES
    from tasks.runtime.work import Work
    from tasks.study import Study
    from warehouse.folders import Scratch
    from warehouse.store import Warehouse

    if (exam is None) != (year is None):
        raise click.UsageError("Give both --exam and --year, or neither.")
    if write and write.exists():
        raise click.UsageError(f"{write} exists already. Give --write another name.")
    settings, layouts = Study.load(study, **files), []
    checksum = checksums(responses, settings)["responses"]
    store = Warehouse.open(warehouse) if year and warehouse.exists() else None
    for name, own in cohorts_in(responses, exam or "exam", settings).items():
        others = other_years(store, name, year, checksum) if store and year else []
        given = {RESPONSES: responses, OTHER_YEARS: others, PROGRESS: lambda *_: None}
        if settings.has_all_sittings:
            click.echo(f"Sitting {own.responses.sitting}")
        _check(work := Work(Inputs(Scratch(), own, given)))
        layouts.append(work.inputs.read(LAYOUT_SETTINGS))
    if write:
        _write(settings, layouts, write)


def _write(study: "Study", layouts: list[dict[str, Any]], file: Path) -> None:
    """Writes the study file, with the layout settings on which all the sittings agree."""
    from warehouse.destinations import writing

    shared = {name: own for name, own in layouts[0].items() if all(each.get(name) == own for each in layouts)}
    responses = study.responses.model_validate(study.responses.model_dump() | shared)
    with writing(file) as draft:
        draft.write_text(study.model_copy(update={"responses": responses}).as_toml(file.parent), "utf-8")
    click.echo(f"Wrote {file}. Give it to the other commands with --study.")


def _check(work: "Work") -> None:
    from tasks.intake.contents import GATE, SURVEY
    from warehouse.errors import Refusal

    work.in_turn(SURVEY)
    try:
        work.in_turn(GATE)
    except Refusal as refusal:  # the causes come first
        raise Refusal("\n".join([str(refusal), *_remarks(work)]), refusal.details) from None
    for remark in _remarks(work):
        click.echo(remark)
    _show_verdict(work)


def _remarks(work: "Work") -> list[str]:
    from tasks.intake.notes import ACCOUNT
    from tasks.runtime.rows import english

    words = english(work.inputs.study.skill_names)
    return [
        f"{'Read' if finding.subject == ACCOUNT else LABELS[finding.severity]}: {words.finding(finding)}"
        for finding in sorted(work.findings(), key=lambda each: each.subject != ACCOUNT)
        if finding.severity != "error"  # the refusal gives those
    ]


def _show_verdict(work: "Work") -> None:
    from warehouse.schema.inputs import INTAKE, ITEMS
    from warehouse.schema.validations import VALIDATIONS

    read = work.inputs.read
    students = read(INTAKE)["students"].item()
    items = read(ITEMS).height
    success = read(VALIDATIONS)["success"]
    click.echo(
        f"Valid: {students:,} students and {items} items meet {success.sum()} of {len(success)} expectations."
    )
