"""The few lines that close an ingest or the following of students, read from the stored tables."""

import textwrap
from collections.abc import Iterator

from tasks.analysis.pathways.profiles import PathStep
from tasks.intake.notes import ACCOUNT
from tasks.planning.files import as_csv
from tasks.reports.contents.growth import GrowthResults
from tasks.reports.contents.headlines import beyond_total, open_places, weak_evidence, without_verdicts
from tasks.reports.contents.notes import grade_note, notes, order_note, scale_note, standard_note
from tasks.reports.contents.results import Results
from tasks.reports.pages.cohort import COHORT_REPORT
from tasks.reports.terminal.comparison import LabelledText, link_lines
from tasks.runtime.stored import StoredRow
from tasks.wording.findings import decode_parameters
from tasks.wording.sentences import Words
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY
from warehouse.schema.growth import GROWTH
from warehouse.schema.inputs import ITEMS
from warehouse.schema.models import MODEL_FITS
from warehouse.schema.passages import PASSAGES
from warehouse.schema.runs import FINDINGS
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse

WIDTH = 100
MOST_FINDINGS = 8
UNDECLARED = "fit.undeclared_passages"
WIDE_INTERVAL = 0.05  # a narrower interval is not printed; by judgement, to keep the summary short
# Notes on any other subject are left to the report.
NOTED_SUBJECTS = ("items", "marks", "blanks", "monotonicity", "DIF")


def summary(warehouse: Warehouse, run_id: str) -> str:
    run = warehouse.snapshot().find(run_id)
    results = Results.of(warehouse, run, "en")
    t = results.words
    lines = [
        *_figures(results),
        ("scale", t.sentences(scale_note(results), standard_note(results))),
        *_findings(results),
    ]
    if run.is_current:
        lines += link_lines(warehouse, run)
    body = [_wrapped(t(f"terminal.label.{label}"), text) for label, text in lines if text]
    if (report := warehouse.reports(run.run_id) / COHORT_REPORT).exists():
        body.append(t("terminal.summary.report", file=str(report)))
    tables = t("terminal.summary.tables", file=str(warehouse.catalog_file))
    return "\n".join([_headline(run, t), *_undeclared_passages(results), *body, tables])


def _wrapped(label: str, text: str) -> str:
    return textwrap.fill(text, WIDTH, initial_indent=f"  {label:<9}", subsequent_indent=" " * 11)


def _headline(run: RunEntry, t: Words) -> str:
    standing = "not_current" if not run.is_current else "replacing" if run.replaced else "current"
    return t(f"terminal.summary.{standing}", exam=run.exam, year=run.year, run=run.run_id, old=run.replaced)


def _undeclared_passages(results: Results) -> Iterator[str]:
    """They come first, since declaring them changes every figure. The lines are left whole, to be copied."""
    t, found = results.words, [row for row in results.tables[FINDINGS] if row.code == UNDECLARED]
    for row, note in zip(found, notes(found, t), strict=True):
        runs = [run.parameters for run in decode_parameters(row.parameters)["runs"]]
        lines = [(item, run["passage"]) for run in runs for item in run["items"]]
        header = [] if results.tables[PASSAGES] else [("item", "passage")]
        yield _wrapped(t("terminal.label.passages"), t.sentences(note.text, t("terminal.summary.lines")))
        yield as_csv([*header, *lines]).rstrip()


def _figures(results: Results) -> Iterator[LabelledText]:
    t, tables = results.words, results.tables
    sizes = {"n": results.n_students, "items": len(tables[ITEMS]), "attributes": len(results.attributes)}
    yield "cohort", t("terminal.summary.cohort", **sizes)
    yield from (("read", each.text) for each in notes(tables[FINDINGS], t) if each.subject == ACCOUNT)
    if results.determined:
        yield from _skills(results)
    else:
        yield from (("skills", t.sentences(each.lead, each.detail)) for each in without_verdicts(results))
    if results.has_levels:
        yield "levels", _levels(results)
        yield "grades", grade_note(results)


def _skills(results: Results) -> Iterator[LabelledText]:
    t, tables, path = results.words, results.tables, results.profiles.path
    fit = next(row for row in tables[MODEL_FITS] if row.is_selected)
    selected = t(
        "terminal.summary.model" if fit.converged else "terminal.summary.unconverged",
        model=fit.model,
        bic=fit.bic,
    )
    yield "model", t(f"terminal.summary.{results.mastery_model}", selected=selected)
    for each in (*beyond_total(results), *weak_evidence(results)):
        yield "skills", t.sentences(each.lead, each.detail)
    yield "mastery", t.listing(_mastery(row, t) for row in tables[ATTRIBUTE_MASTERY])
    yield "path", " > ".join(results.profiles.in_full(step.profile) for step in path)
    yield "order", t("terminal.summary.then").join(_gain(step, t) for step in path[1:])
    yield from (("order", note) for note in (*open_places(results), order_note(results)))


def _mastery(row: StoredRow, t: Words) -> str:
    key = "terminal.summary.mastery" if row.is_determined else "terminal.summary.undetermined"
    estimate = t(key, attribute=row.attribute, mastery=row.mastery)
    if row.mastery_high - row.mastery_low <= WIDE_INTERVAL:
        return estimate
    return t("terminal.summary.interval", estimate=estimate, low=100 * row.mastery_low, high=row.mastery_high)


def _gain(step: PathStep, t: Words) -> str:
    key = "terminal.summary.firm" if step.is_firm else "terminal.summary.uncertain"
    return t(key, attribute=step.attribute)


def _levels(results: Results) -> str:
    t = results.words
    shares = [
        t("terminal.summary.level", name=results.levels[level].name, share=share)
        for level, share in results.level_shares.items()
    ]
    return t.listing(shares)


def _findings(results: Results) -> Iterator[LabelledText]:
    stored = notes((row for row in results.tables[FINDINGS] if row.code != UNDECLARED), results.words)
    shown = [note for note in stored if note.is_warning or note.subject in NOTED_SUBJECTS]
    for note in shown[:MOST_FINDINGS]:
        yield "warning" if note.is_warning else "note", note.text
    if more := shown[MOST_FINDINGS:]:
        yield "warning" if more[0].is_warning else "note", results.words("terminal.summary.more", n=len(more))


def describe_growth(warehouse: Warehouse, exam: str) -> str:
    if not warehouse.snapshot().current_product(GROWTH, exam):
        return Words()("terminal.growth_awaited")
    growth = GrowthResults.of(warehouse, exam, "en")
    paragraphs = [
        f"{each.lead}\n{textwrap.fill(each.detail, WIDTH, initial_indent='  ', subsequent_indent='  ')}"
        for each in growth.headlines()
    ]
    return "\n".join([*paragraphs, growth.words("terminal.growth_next", exam=growth.name)])
