from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import click

from flows.options import FILE, warehouse_option

if TYPE_CHECKING:
    from tasks.run import Run


@click.command()
@click.argument("responses", type=click.Path(exists=True, path_type=Path))
@click.option("--qmatrix", type=FILE, help="Which attributes each item requires.")
@click.option("--study", type=FILE, help="A TOML file of further settings.")
@click.option("--key", type=FILE, help="The answer key, if the responses are letters.")
@click.option("--hierarchy", type=FILE, help="Prerequisites among the attributes.")
@click.option(
    "--exam", metavar="NAME", help="With --year: also check that no other year has these responses."
)
@click.option("--year", type=int, metavar="YEAR", help="The year it was sat.")
@warehouse_option
def validate(
    responses: Path,
    study: Path | None,
    exam: str | None,
    year: int | None,
    warehouse: Path,
    **files: Path | None,
) -> None:
    """Read and check one year's files as an ingest would, and store nothing."""
    from tasks.intake import profiled
    from tasks.intake_gate import judge
    from tasks.opening import open_run
    from tasks.study import Study
    from warehouse.store import Warehouse

    if (exam is None) != (year is None):
        raise click.UsageError("Give both --exam and --year, or neither.")
    settings = Study.load(study, **files)
    other_years = Warehouse.open(warehouse) if exam and warehouse.exists() else None
    with (
        TemporaryDirectory() as scratch,
        open_run(Path(scratch), exam or "exam", year or 1, responses, settings) as run,
    ):
        with profiled(run) as (cohort, _):
            items = len(cohort.items)
        try:
            judge(run, other_years)
        finally:
            _show_findings(run)
        _show_verdict(run, items)


def _show_findings(run: "Run") -> None:
    from warehouse.schema.runs import FINDINGS

    findings = run.read(FINDINGS).sort("severity", maintain_order=True)
    for severity, message in findings.select("severity", "message").rows():
        if severity != "error":  # the refusal gives those
            click.echo(f"{'Note' if severity == 'info' else 'Warning'}: {message}")


def _show_verdict(run: "Run", items: int) -> None:
    from warehouse.schema.inputs import INTAKE, VALIDATIONS

    students, success = run.read(INTAKE)["students"].item(), run.read(VALIDATIONS)["success"]
    click.echo(
        f"Valid: {students:,} students and {items} items meet {success.sum()} of {len(success)} expectations."
    )
