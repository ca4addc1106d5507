"""The trend report. Years that are not linked are never shown side by side, so no growth is suggested."""

from collections import defaultdict
from math import ceil

from tasks.reports.charts.trend import trend_chart
from tasks.reports.headlines import Headline
from tasks.reports.rendering import render
from tasks.reports.results import Results, Row, Tables, grouped, is_firm
from tasks.reports.settings import Language
from tasks.reports.wording import points
from warehouse.errors import Refusal
from warehouse.store import Warehouse

SCALE_STEP = 0.05


def trend_report(warehouse: Warehouse, exam: str, language: Language | None = None) -> str:
    snapshot = warehouse.snapshot()
    runs, comparison = snapshot.current_runs(exam), snapshot.current_comparison(exam)
    if len(runs) < 2 or comparison is None:
        raise Refusal(f"A trend needs two current years of {exam}. `cogpath runs` lists what is stored.")
    years = [Results.of(warehouse, run, language) for run in runs]
    latest, tables = years[-1], Tables(warehouse.folder(comparison))
    names = {name: row.name for year in years for name, row in year.attributes.items()}
    pairs = [_pair(tables, link) for link in tables.cohort_links]
    pairs.sort(key=lambda pair: (pair.to_year, pair.from_year), reverse=True)
    return render(
        "trend.html",
        latest.settings.language,
        results=latest,
        years={year.run.year: year for year in years},
        comparison=comparison,
        names=names,
        is_firm=is_firm,
        pairs=pairs,
        headlines=[_headline(latest, pair, names) for pair in pairs],
        charts=_charts(tables, names),
        bases={row.year: row.base_year for row in tables.ability_scales},
        reach=_reach([row for pair in pairs for row in pair.determined + pair.levels]),
    )


def _pair(tables: Tables, link: Row) -> Row:
    def own(rows: list[Row]) -> list[Row]:
        return [row for row in rows if (row.from_year, row.to_year) == (link.from_year, link.to_year)]

    return Row(
        **vars(link),
        changes=own(tables.cohort_changes),
        determined=[row for row in own(tables.cohort_changes) if row.is_determined],
        levels=[row for row in own(tables.level_changes) if row.change is not None],
        drifted=[row for row in own(tables.anchor_items) if row.has_drifted],
        order=own(tables.order_changes),
        findings=own(tables.comparison_findings),
    )


def _headline(results: Results, pair: Row, names: dict[str, str]) -> Headline:
    t, years = results.words, {"earlier": pair.from_year, "later": pair.to_year}
    if pair.link == "unlinked":
        return Headline(t("trend.found_unlinked", **years), t("trend.unlinked_detail"), True)
    moves = defaultdict(list)
    for row in pair.changes:
        move, name = _move(row), names[row.attribute]
        is_sized = move in ("rose", "fell")
        moves[move].append(t("trend.sized", name=name, change=points(row.change)) if is_sized else name)
    rose, fell = len(moves["rose"]), len(moves["fell"])
    lead = "mixed" if rose and fell else "rise" if rose else "fall" if fell else "steady"
    kinds = [kind for kind in ("rose", "fell", "unclear", "undetermined", "not_linked") if moves[kind]]
    detail = t.sentences(*(t(f"trend.{kind}", names=t.listing(moves[kind])) for kind in kinds))
    return Headline(t(f"trend.found_{lead}", **years, n=rose or fell), detail)


def _move(row: Row) -> str:
    if row.change is None:
        return "not_linked"
    if not row.is_determined:
        return "undetermined"
    return "rose" if row.change_low > 0 else "fell" if row.change_high < 0 else "unclear"


def _charts(tables: Tables, names: dict[str, str]) -> list[Row]:
    """A poorly determined attribute gets none: its line would mean nothing, and flatten the others."""
    open_ = {row.attribute for row in tables.cohort_changes if _move(row) == "undetermined"}
    linked = [row for row in tables.mastery_trend if row.change is not None and row.attribute not in open_]
    chains = grouped(linked, lambda row: (row.attribute, row.base_year))
    return [
        Row(name=names[name], base_year=base_year, svg=trend_chart(chain, _reach(linked), names[name]))
        for (name, base_year), chain in chains.items()
    ]


def _reach(rows: list[Row]) -> float:
    """How far from zero a scale must go to hold every interval."""
    ends = [end for row in rows for end in (row.change_low, row.change_high)]
    return SCALE_STEP * ceil(max([SCALE_STEP, *map(abs, ends)]) / SCALE_STEP)
