"""`cogpath propose`"""

from functools import cache
from pathlib import Path

import click

from flows.options import FILE, overwrite_option, progress_printer, seed_option, warehouse_option
from tasks.wording.catalogues import languages


@click.command()
@click.argument("responses", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The Q-matrix to write. The experts' page goes beside it, as .html.",
)
@click.option(
    "--attributes", type=int, metavar="K", help="[default: the draft's, or as many as the answers show]"
)
@click.option(
    "--qmatrix", type=FILE, help="A draft. Leave a cell empty to have it filled; write 1! or 0! to lock it."
)
@click.option("--key", type=FILE, help="The answer key, if the responses are letters.")
@click.option("--passages", type=FILE, help="The items that share a passage or a stem.")
@click.option("--study", type=FILE, help="A TOML file of further settings. Its Q-matrix is the draft.")
@click.option("--language", type=click.Choice(languages()), help="Of the page.  [default: the study file's]")
@overwrite_option
@seed_option
@warehouse_option
def propose(
    responses: Path,
    out: Path,
    attributes: int | None,
    study: Path | None,
    language: str | None,
    overwrite: bool,
    seed: int,
    warehouse: Path,
    **files: Path | None,
) -> None:
    """Find a Q-matrix in the answers, or mend a draft, and store nothing.

    It needs 100 students and 6 items, and finds 2 to 13 attributes. Where the answers show one ability or
    none, it writes the page and no Q-matrix. In a draft of ticks an empty cell is a 0, so write ? to have it
    filled.
    """
    from cdm_engine.learning import propose_qmatrix
    from tasks.intake.qmatrix import refusing
    from tasks.planning.files import check_free, qmatrix_csv, save
    from tasks.planning.proposing import load_draft, matched, read_cohort
    from tasks.reports.pages.proposal import Review, page, summary
    from tasks.study import Study

    settings, say, page_file = Study.load(study, **files), progress_printer(), out.with_suffix(".html")
    check_free([out, page_file], [responses, study, *settings.files().values()], overwrite)
    draft = load_draft(settings.qmatrix, settings.responses.tables_encoding) if settings.qmatrix else None
    say("Reading and checking the responses")
    patterns, findings = read_cohort(responses, settings)
    draft, unshared = matched(draft, patterns) if draft else (None, [])
    with refusing("No proposal"):
        proposal = propose_qmatrix(
            patterns, attributes, draft, seed=seed, progress=cache(lambda *at: say(_doing(*at)))
        )
    review = Review(proposal, patterns.n_students, [*findings, *unshared], settings, responses.name, seed)
    save(page_file, page(review, language or settings.reports.language))
    if proposal.qmatrix:
        save(out, qmatrix_csv(proposal.qmatrix))
    click.echo(summary(review, out, page_file))


def _doing(stage: str, attributes: int) -> str:
    if stage.endswith("half"):
        return f"Searching again on the {stage} of the students, and testing on the others"
    return (
        "Testing for one ability" if stage == "ability" else f"Searching with {max(attributes, 2)} attributes"
    )
