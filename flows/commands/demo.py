"""Simulated exams, for trying cogpath without real students."""

import shlex
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from flows.options import FILE, warehouse_option
from warehouse.errors import Refusal

DEMO_EXAM = "simulated-reading"
DEMO_YEARS = (2021, 2022, 2023)

students_option = partial(
    click.option, "--students", type=click.IntRange(1, 20_000_000), show_default=True, help="Per cohort."
)


@click.command()
@students_option(default=5000)
@warehouse_option
def demo(students: int, warehouse: Path) -> None:
    """Simulate three years of a reading exam with written answers, and ingest them."""
    from cdm_engine.reading_exam import demo_truth
    from flows.runtime import prefect_runtime
    from tasks.reports.terminal.summary import summary
    from tasks.simulation.cohorts import write_reading_exam
    from warehouse.store import Warehouse

    store = Warehouse.create(warehouse)
    with prefect_runtime(), TemporaryDirectory() as folder:
        from flows.ingest import ingest_year

        for number, year in enumerate(DEMO_YEARS):
            responses = write_reading_exam(Path(folder, str(year)), students, year, demo_truth(number))
            run_id = ingest_year(
                responses, DEMO_EXAM, year, study=responses.with_name("study.toml"), warehouse=store.root
            )
            click.echo(summary(store, run_id) + "\n")
    where = f"--warehouse {shlex.quote(str(warehouse))}"
    click.echo("All three cohorts are simulated. Next, try:")
    click.echo(f"  cogpath compare --exam {DEMO_EXAM} {where}")
    click.echo(f'  cogpath sql "from dominant_path where year = {year}" {where}')
    click.echo(f"  cogpath report --exam {DEMO_EXAM} --year {year} --out report.html {where}")


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@students_option(default=20_000)
@click.option("--qmatrix", type=FILE, help="Invent items and students for this Q-matrix.")
@click.option("--truth", type=FILE, help="Draw from the probabilities in this JSON file.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True)
@warehouse_option
def simulate(
    folder: Path, students: int, qmatrix: Path | None, truth: Path | None, seed: int, warehouse: Path
) -> None:
    """Write a simulated cohort into a new FOLDER: by default, of a multiple-choice reading exam.

    A truth file gives each state's share, and each item's success by the required attributes that are held.
    An item of several marks has an entry for each step, with "step": 1, "step": 2 and so on.

    \b
    {"attributes": ["A1", "A2"],
     "state_shares": {"00": 0.3, "10": 0.3, "11": 0.4},
     "items": [{"item": "item01", "q": "01", "success": {"0": 0.2, "1": 0.9}}]}

    The same seed gives the same cohort in every release of NumPy.
    """
    from tasks.simulation.cohorts import invent_truth, read_truth, write_cohort, write_reading_exam

    if qmatrix and truth:
        raise Refusal("Give --qmatrix or --truth, not both: a truth file holds its own Q-matrix.")
    if folder.exists() and any(folder.iterdir()):
        raise Refusal(f"{folder} is not empty. Name a new folder, so that no real file is overwritten.")
    if chosen := (truth and read_truth(truth)) or (qmatrix and invent_truth(qmatrix, seed)):
        responses = write_cohort(folder, chosen, students, seed)
        settings = ("--qmatrix", folder / "qmatrix.csv")
    else:
        responses, settings = write_reading_exam(folder, students, seed), ("--study", folder / "study.toml")
    words = ["cogpath", "ingest", responses, "--exam", "simulated", "--year", 2021]
    words += [*settings, "--warehouse", warehouse]
    click.echo(f"Simulated {students:,} students. To analyse them:\n  {shlex.join(map(str, words))}")
