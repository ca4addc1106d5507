"""The trend report. Years that are not linked are never shown side by side, so no growth is suggested."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from math import ceil

from markupsafe import Markup

from tasks.reports.charts.lines import trend_chart
from tasks.reports.contents.caveats import general
from tasks.reports.contents.headlines import Headline, model_doubts
from tasks.reports.contents.notes import Note, condensed, plainly
from tasks.reports.contents.pairs import Trend, YearPair, direction, movement, pairs, trend
from tasks.reports.contents.results import Results
from tasks.reports.pages.rendering import in_its_numerals, render
from tasks.runtime.stored import StoredRow, Tables, grouped
from tasks.study.reports import Language, ReportSettings
from tasks.wording.sentences import Words, number, points
from warehouse.errors import Refusal
from warehouse.schema.comparisons import COHORT_CHANGES, MASTERY_TREND
from warehouse.snapshot import ProductEntry
from warehouse.store import Warehouse

SCALE_STEP = 0.05
WHOLE_LINK = ("link", "standard")  # the subjects of the findings that bear on all of a pair's figures


@dataclass(frozen=True)
class Chart:
    name: str
    base_year: int
    svg: Markup
    rows: list[StoredRow]


def trend_report(
    warehouse: Warehouse, exam: str, language: Language | None = None, wording: ReportSettings | None = None
) -> str:
    """The report on an exam's current years, in the last year's wording unless another is given."""
    snapshot = warehouse.snapshot()
    runs, comparison = snapshot.current_runs(exam), snapshot.current_product("comparison", exam)
    if len(runs) < 2 or comparison is None:
        raise Refusal(f"A trend needs two current years of {exam}. `cogpath runs` lists what is stored.")
    latest = Results.of(warehouse, runs[-1], language, wording)
    earlier = (Results.of(warehouse, run) for run in runs[:-1])
    years = [*(each.speaking(latest.settings) for each in earlier), latest]
    return _report(latest, years, comparison, Tables(warehouse.folder(comparison)))


@in_its_numerals
def _report(latest: Results, years: list[Results], comparison: ProductEntry, tables: Tables) -> str:
    words = replace(
        latest.words, skills={key: name for each in years for key, name in each.words.skills.items()}
    )
    latest_first = sorted(pairs(tables), key=lambda pair: pair.years[::-1], reverse=True)
    whole = trend(tables)
    return render(
        "trend.html",
        latest,
        years={year.run.year: year for year in years},
        comparison=comparison,
        t=words,
        pairs=latest_first,
        whole=whole,
        doubts=_dated(_doubts(years, latest_first, words), words),
        headlines=list(_headlines(whole, latest_first, words)),
        link_notes=_dated(_link_notes(latest_first, words), words),
        charts=_charts(tables, words),
        reach=_reach(
            [
                *(whole.mastery if whole else ()),
                *(row for pair in latest_first for row in pair.determined + pair.levels),
            ]
        ),
    )


def _doubts(years: list[Results], compared: list[YearPair], t: Words) -> Iterator[tuple[str, Note]]:
    """The doubts about a whole link, and about all the results of a linked year, each with its years."""
    linked = [pair for pair in compared if pair.is_linked]
    for pair in linked:
        whole = (row for row in pair.findings if _is_doubt(pair, row))
        yield from ((pair.label, note) for note in condensed(whole, t))
    for results in reversed(years):
        if any(results.run.year in pair.years for pair in linked):
            leads = (Note("warning", "", each.lead) for each in model_doubts(results))
            own = (*leads, *condensed(general(results), results.words, plainly))
            yield from ((str(results.run.year), note) for note in own)


def _is_doubt(pair: YearPair, finding: StoredRow) -> bool:
    return pair.is_linked and finding.subject in WHOLE_LINK and finding.severity != "info"


def _link_notes(compared: list[YearPair], t: Words) -> Iterator[tuple[str, Note]]:
    for pair in compared:
        rest = (row for row in pair.findings if not _is_doubt(pair, row))
        yield from ((pair.label, note) for note in condensed(rest, t))


def _dated(notes: Iterable[tuple[str, Note]], t: Words) -> list[Note]:
    """Gives each note once, after all the years that it concerns. Warnings come first."""
    dated = (
        replace(own[0][1], text=t("trend.dated", years=[years for years, _ in own], text=text))
        for text, own in grouped(notes, lambda entry: entry[1].text).items()
    )
    return sorted(dated, key=lambda note: not note.is_warning)


def _headlines(whole: Trend | None, compared: list[YearPair], t: Words) -> Iterator[Headline]:
    if whole:
        yield _overall(whole, t)
    unlinked = [pair for pair in compared if not pair.is_linked]
    for pair in compared:
        years = {"earlier": pair.link.from_year, "later": pair.link.to_year}
        if pair.is_linked:
            yield _of_pair(pair, years, t)
        else:
            why = t("trend.unlinked_detail") if pair is unlinked[0] else ""
            yield Headline(t("trend.found_unlinked", **years), why, True)


def _of_pair(pair: YearPair, years: dict[str, int], t: Words) -> Headline:
    if pair.determined or pair.link.ability_change is None:
        return _of_mastery({row: movement(row) for row in pair.changes}, years, t)
    link = pair.link
    return _of_ability(link.ability_change, link.ability_change_low, link.ability_change_high, years, t)


def _overall(whole: Trend, t: Words) -> Headline:
    years = dict(zip(("earlier", "later"), whole.years, strict=True))
    if (row := whole.ability) and not whole.mastery:
        return _of_ability(row.change, row.change_low, row.change_high, years, t)
    return _of_mastery({row: direction(row.change_low, row.change_high) for row in whole.mastery}, years, t)


def _of_ability(change: float, low: float, high: float, years: dict[str, int], t: Words) -> Headline:
    figures = {
        name: number(value, 2, "+") for name, value in (("change", change), ("low", low), ("high", high))
    }
    return Headline(t(f"trend.found_ability_{direction(low, high)}", **years), t("trend.ability", **figures))


def _of_mastery(changes: dict[StoredRow, str], years: dict[str, int], t: Words) -> Headline:
    """The largest changes are named first."""
    moves = defaultdict(list)
    for row, move in sorted(changes.items(), key=lambda entry: -abs(entry[0].change or 0)):
        name = t.skill(row.attribute)
        is_sized = move in ("rose", "fell")
        moves[move].append(t("trend.sized", name=name, change=points(row.change)) if is_sized else name)
    rose, fell = len(moves["rose"]), len(moves["fell"])
    leads = {"mixed": rose and fell, "rise": rose, "fall": fell, "steady": moves["unclear"]}
    lead = next((name for name, holds in leads.items() if holds), "unknown")
    kinds = [kind for kind in ("rose", "fell", "unclear", "undetermined", "not_linked") if moves[kind]]
    detail = t.sentences(*(t(f"trend.{kind}", names=moves[kind]) for kind in kinds))
    return Headline(t(f"trend.found_{lead}", **years, n=rose or fell), detail)


def _charts(tables: Tables, t: Words) -> list[Chart]:
    """A chart for each attribute's chain of linked years.

    An undetermined attribute gets none, as its wide intervals would flatten the others.
    """
    open_ = {row.attribute for row in tables[COHORT_CHANGES] if movement(row) == "undetermined"}
    linked = [row for row in tables[MASTERY_TREND] if row.change is not None and row.attribute not in open_]
    chains = grouped(linked, lambda row: (row.attribute, row.base_year))
    return [
        Chart(t.skill(name), base_year, trend_chart(chain, _reach(linked), t.skill(name)), chain)
        for (name, base_year), chain in chains.items()
    ]


def _reach(rows: list[StoredRow]) -> float:
    """How far from zero a scale must go to hold every interval."""
    ends = [end for row in rows for end in (row.change_low, row.change_high)]
    return SCALE_STEP * ceil(max([SCALE_STEP, *map(abs, ends)]) / SCALE_STEP)
