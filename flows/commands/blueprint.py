"""`cogpath blueprint`"""

import math
import re
from pathlib import Path
from typing import Any

import click

from flows.options import FILE, overwrite_option, progress_printer, seed_option, warehouse_option

FORMS = ("linear", "convergent", "divergent", "unstructured")
MATRICES = ("adjacency", "reachability", "incidence", "reduced", "expected")
# by judgement: wide enough for any real plan, and a guard against a mistyped number
MOST_ADDED, FEWEST_STUDENTS, MOST_STUDENTS = 100, 20, 2_000_000
OF_HIERARCHY = ("hierarchy", "form", "study", "matrix")
OF_CHOICE = ("marks", "per_skill", "exclude", "anchors")


def _span(text: str) -> tuple[float, float]:
    found = re.fullmatch(r"(\d+\.?\d*)?(-)?(\d+\.?\d*)?", text.strip())
    if found and (found[1] or found[3]):
        low, high = float(found[1] or 0), float(found[3] or (math.inf if found[2] else found[1]))
        if low <= high:
            return low, high
    raise click.BadParameter(f"{text} is not a range. Write it as 40, 35-45, 35- or -45.")


def _marks(_: click.Context, __: click.Parameter, text: str | None) -> tuple[float, float] | None:
    return None if text is None else _span(text)


def _per_skill(
    _: click.Context, __: click.Parameter, texts: tuple[str, ...]
) -> list[tuple[str, tuple[float, float]]]:
    return [(skill, _span(span)) for skill, _, span in (text.rpartition("=") for text in texts)]


@click.command()
@click.option("--exam", metavar="NAME", help="With --year: the stored calibration to plan from.")
@click.option("--year", type=int, metavar="YEAR", help="The year it was sat.")
@click.option("--qmatrix", type=FILE, help="The draft paper to check, if there is one yet.")
@click.option("--passages", type=FILE, help="The draft's items that share a passage or a stem.")
@click.option(
    "--students",
    type=click.IntRange(FEWEST_STUDENTS, MOST_STUDENTS),
    metavar="N",
    help="Who will sit it.  [default: as many as that year]",
)
@click.option(
    "--add", type=click.IntRange(1, MOST_ADDED), metavar="N", help="Name the N new questions that help most."
)
@click.option("--choose", type=click.IntRange(1), metavar="N", help="Choose N items from all linked years.")
@click.option(
    "--marks", callback=_marks, metavar="RANGE", help="Of the chosen paper, such as 40, 35-45 or -45."
)
@click.option(
    "--per-skill",
    callback=_per_skill,
    multiple=True,
    metavar="[SKILL=]RANGE",
    help="Chosen items on each skill, or on one.  [default: 3-]",
)
@click.option("--exclude", multiple=True, metavar="ITEM,...", help="Items that may not be chosen.")
@click.option(
    "--anchors",
    type=click.IntRange(0),
    metavar="N",
    help="Chosen items of that year, per skill.  [default: 3]",
)
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="Write the paper's Q-matrix here."
)
@overwrite_option
@seed_option
@click.option("--hierarchy", type=FILE, help="Prerequisites, as a list of links or an adjacency matrix.")
@click.option("--form", type=click.Choice(FORMS), help="A ready-made hierarchy over the Q-matrix's columns.")
@click.option("--study", type=FILE, help="A study file that names the hierarchy and the Q-matrix.")
@click.option(
    "--matrix", type=click.Choice(MATRICES), help="Print this matrix of the hierarchy as CSV instead."
)
@warehouse_option
def blueprint(exam: str | None, year: int | None, qmatrix: Path | None, **options: Any) -> None:
    """Plan next year's paper from a stored calibration, or check a form against a hierarchy.

    With --exam and --year it forecasts each skill's accuracy. --choose takes passages whole, and --out also
    writes the paper's anchors and passages beside its Q-matrix. A range is 40, 35-45, 35- or -45.

    With a hierarchy and no --exam, it lists the combinations of attributes that an item may have, and the
    essential ones that the form lacks.
    """
    if (exam is None) != (year is None):
        raise click.UsageError("Give both --exam and --year, or neither.")
    if exam is None or year is None:
        _forbid(
            options, ("students", "add", "choose", "out", "passages", *OF_CHOICE), "needs --exam and --year"
        )
        _against_hierarchy(qmatrix, *(options[name] for name in OF_HIERARCHY))
        return
    _forbid(options, OF_HIERARCHY, "does not go with --exam: a calibration has its own hierarchy, or none")
    if not qmatrix:
        _forbid(options, ("passages",), "needs a draft paper: give it with --qmatrix")
    if not options["choose"]:
        _forbid(options, OF_CHOICE, "needs --choose")
    elif qmatrix:
        raise click.UsageError("Give either a draft paper with --qmatrix, or --choose.")
    _from_calibration(exam, year, qmatrix, options)


def _forbid(options: dict[str, Any], names: tuple[str, ...], why: str) -> None:
    if given := [name for name in names if options[name] not in (None, (), [])]:
        raise click.UsageError(f"--{given[0].replace('_', '-')} {why}.")


def _from_calibration(exam: str, year: int, draft: Path | None, options: dict[str, Any]) -> None:
    from tasks.planning.files import as_csv, check_free, qmatrix_csv, save
    from tasks.planning.item_pool import CalibratedYear, ItemPool
    from tasks.planning.papers import Request, Specification, make_plan
    from tasks.reports.contents.results import skill_names
    from tasks.reports.terminal.plan import describe
    from warehouse.destinations import check_outside
    from warehouse.integrity import naming_damage
    from warehouse.store import Warehouse

    store, out = Warehouse.open(options["warehouse"]), options["out"]
    if out:
        check_outside(store, out)
        anchors, passages = out.with_suffix(".anchors.csv"), out.with_suffix(".passages.csv")
        written = [out, passages, anchors] if options["choose"] else [out, passages]
        check_free(written, [draft, options["passages"]], options["overwrite"])
    specification = Specification(*(options[name] for name in OF_CHOICE))
    request = Request(
        draft,
        options["choose"],
        specification,
        *(options[name] for name in ("add", "students", "seed", "passages")),
    )
    with naming_damage(*(store.folder(run).path for run in store.snapshot().current_runs(exam))):
        base = CalibratedYear.open(store, exam, year)
        item_pool = ItemPool.of(
            store, base, skill_names(store, [store.snapshot().require_current(exam, year)])
        )
    plan = make_plan(base, item_pool, request, progress_printer())
    click.echo(describe(plan))
    if out:
        save(out, qmatrix_csv(plan.paper))
        click.echo(f"\nWrote the paper's Q-matrix to {out}.")
    if out and request.choose and plan.anchors:
        save(anchors, as_csv([item] for item in ["item", *plan.anchors]))
        click.echo(f"Wrote its anchors to {anchors}: give that file to next year's ingest with --anchors.")
    if out and plan.passages:
        save(passages, as_csv([("item", "passage"), *plan.passages.items()]))
        click.echo(f"Wrote its passages to {passages}: give that file to next year's ingest with --passages.")


def _against_hierarchy(
    qmatrix: Path | None, hierarchy: Path | None, form: str | None, study: Path | None, matrix: str | None
) -> None:
    from tasks.intake.qmatrix import refusing
    from tasks.planning.hierarchy import load_design, matrix_csv
    from tasks.reports.terminal.blueprint import describe
    from tasks.study import Study

    design = load_design(Study.load(study, hierarchy=hierarchy, qmatrix=qmatrix), form)
    with refusing("The hierarchy"):
        click.echo(matrix_csv(matrix, *design) if matrix else describe(*design))
