"""The few lines that close an ingest or the following of students, read from the stored tables."""

import textwrap
from collections.abc import Iterable, Iterator

from tasks.intake.notes import ACCOUNT
from tasks.planning.files import as_csv
from tasks.reports.contents import growth_headlines
from tasks.reports.contents.caveats import UNDECLARED_PASSAGES, general, unheadlined
from tasks.reports.contents.growth import GrowthResults
from tasks.reports.contents.headlines import (
    Headline,
    beyond_total,
    doubts,
    only_passages,
    order,
    without_verdicts,
)
from tasks.reports.contents.notes import Note, condensed, most_pressing, notes, plainly
from tasks.reports.contents.results import Results
from tasks.reports.contents.standards import grade_note, scale_note, standard_note
from tasks.reports.pages.cohort import COHORT_REPORT
from tasks.reports.terminal.comparison import LabelledText, link_lines
from tasks.runtime.stored import StoredRow
from tasks.wording.findings import decode_parameters
from tasks.wording.sentences import Words, cut
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY
from warehouse.schema.growth import GROWTH
from warehouse.schema.inputs import ITEMS
from warehouse.schema.models import DIAGNOSTIC_FIT
from warehouse.schema.passages import PASSAGES
from warehouse.schema.runs import FINDINGS
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse

WIDTH = 100
WIDE_INTERVAL = 0.05  # a narrower interval is not printed; by judgement, to keep the summary short
# Notes on any other subject are left to the report.
NOTED_SUBJECTS = ("items", "marks", "blanks", "monotonicity", "DIF")
GIVEN_ABOVE = (UNDECLARED_PASSAGES, "skills.undetermined")


def summary(warehouse: Warehouse, run_id: str) -> str:
    run = warehouse.snapshot().find(run_id)
    results = Results.of(warehouse, run, "en")
    t = results.words
    lines = [
        *_cohort(results),
        *_doubts(results),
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
    return textwrap.fill(
        text,
        WIDTH,
        initial_indent=f"  {label:<9}",
        subsequent_indent=" " * 11,
        break_on_hyphens=False,
        break_long_words=False,
    )


def _headline(run: RunEntry, t: Words) -> str:
    standing = "not_current" if not run.is_current else "replacing" if run.replaced else "current"
    return t(f"terminal.summary.{standing}", exam=run.exam, year=run.year, run=run.run_id, old=run.replaced)


def _undeclared_passages(results: Results) -> Iterator[str]:
    """The lines of a passages file, to copy. They come first, since declaring them changes every figure."""
    t, found = results.words, [row for row in results.tables[FINDINGS] if row.code == UNDECLARED_PASSAGES]
    for row, note in zip(found, notes(found, t), strict=True):
        runs = [run.parameters for run in decode_parameters(row.parameters)["runs"]]
        lines = [(item, run["passage"]) for run in runs for item in run["items"]]
        header = [] if results.tables[PASSAGES] else [("item", "passage")]
        yield _wrapped(t("terminal.label.passages"), t.sentences(note.text, t("terminal.summary.lines")))
        yield as_csv([*header, *lines]).rstrip()


def _cohort(results: Results) -> Iterator[LabelledText]:
    t, tables = results.words, results.tables
    sizes = {"n": results.n_students, "items": len(tables[ITEMS]), "attributes": len(results.attributes)}
    yield "cohort", t("terminal.summary.cohort", **sizes)
    yield from (("read", each.text) for each in notes(tables[FINDINGS], t) if each.subject == ACCOUNT)
    if not results.determined:
        yield from _labelled("skills", without_verdicts(results))
    yield from _labelled("skills", only_passages(results))


def _labelled(label: str, headlines: Iterable[Headline]) -> Iterator[LabelledText]:
    return ((label, f"{each.lead} {each.detail}") for each in headlines)


def _doubts(results: Results) -> Iterator[LabelledText]:
    yield from _labelled("warning", doubts(results))
    rows = (row for row in general(results) if row.code not in GIVEN_ABOVE)
    yield from _listed(condensed(rows, results.words, plainly), results.words)


def _figures(results: Results) -> Iterator[LabelledText]:
    if results.determined:
        yield from _skills(results)
    if results.has_levels:
        yield "levels", _levels(results)
        yield "grades", grade_note(results)


def _skills(results: Results) -> Iterator[LabelledText]:
    t, tables, profiles = results.words, results.tables, results.profiles
    yield "model", t(f"terminal.summary.{results.mastery_model}", model=tables[DIAGNOSTIC_FIT][0].model)
    yield from _labelled("skills", beyond_total(results))
    yield "mastery", t.few(_mastery(row, t) for row in results.by_mastery)
    yield "mastery", t.few(_mastery(row, t) for row in tables[ATTRIBUTE_MASTERY] if not row.is_determined)
    yield from _labelled("order", order(results))
    if results.firmly_placed == [step.attribute for step in profiles.path[1:]]:
        yield "path", " > ".join(profiles.in_full(step.profile) for step in profiles.path)


def _mastery(row: StoredRow, t: Words) -> str:
    key = "terminal.summary.mastery" if row.is_determined else "terminal.summary.undetermined"
    estimate = t(key, attribute=row.attribute, mastery=row.mastery)
    if row.mastery_high - row.mastery_low <= WIDE_INTERVAL:
        return estimate
    return t("terminal.summary.interval", estimate=estimate, low=100 * row.mastery_low, high=row.mastery_high)


def _levels(results: Results) -> str:
    t = results.words
    shares = [
        t("terminal.summary.level", name=results.levels[level].name, share=share)
        for level, share in results.level_shares.items()
    ]
    return t.listing(shares)


def _findings(results: Results) -> Iterator[LabelledText]:
    """The warnings and notes that the lines above have not given."""
    rows = most_pressing(row for row in unheadlined(results) if row.code not in GIVEN_ABOVE)
    given = general(results)
    rest = (
        row for row in rows if row not in given and (row.severity != "info" or row.subject in NOTED_SUBJECTS)
    )
    return _listed(condensed(rest, results.words), results.words)


def _listed(told: list[Note], t: Words) -> Iterator[LabelledText]:
    shown, rest = cut(told)
    yield from ((_label(note), note.text) for note in shown)
    if rest:
        yield _label(rest[0]), t("terminal.summary.more", n=len(rest))


def _label(note: Note) -> str:
    return "warning" if note.is_warning else "note"


def describe_growth(warehouse: Warehouse, exam: str) -> str:
    if not warehouse.snapshot().current_product(GROWTH, exam):
        return Words()("terminal.growth_awaited")
    growth = GrowthResults.of(warehouse, exam, "en")
    paragraphs = [
        f"{each.lead}\n{textwrap.fill(each.detail, WIDTH, initial_indent='  ', subsequent_indent='  ')}"
        for each in growth_headlines.headlines(growth)
    ]
    return "\n".join([*paragraphs, growth.words("terminal.growth_next", exam=growth.name)])
