"""`cogpath blueprint`"""

from pathlib import Path

import click

from flows.options import FILE, warehouse_option

FORMS = ("linear", "convergent", "divergent", "unstructured")
MATRICES = ("adjacency", "reachability", "incidence", "reduced", "expected")


@click.command()
@click.option("--hierarchy", type=FILE, help="Prerequisites, as a list of links or an adjacency matrix.")
@click.option("--form", type=click.Choice(FORMS), help="A ready-made hierarchy over the Q-matrix's columns.")
@click.option("--qmatrix", type=FILE, help="The form to check, if there is one yet.")
@click.option("--study", type=FILE, help="A study file that names them.")
@click.option("--matrix", type=click.Choice(MATRICES), help="Print this matrix as CSV instead.")
@warehouse_option
def blueprint(
    hierarchy: Path | None,
    form: str | None,
    qmatrix: Path | None,
    study: Path | None,
    matrix: str | None,
    **_: Path,
) -> None:
    """Plan or check a test form against a hierarchy, without any responses."""
    from tasks.hierarchy.planning import load_design
    from tasks.intake.qmatrix import refusing
    from tasks.reports.terminal.blueprint import describe, matrix_csv
    from tasks.study import Study

    design = load_design(Study.load(study, hierarchy=hierarchy, qmatrix=qmatrix), form)
    with refusing("The hierarchy"):
        click.echo(matrix_csv(matrix, *design) if matrix else describe(*design))
