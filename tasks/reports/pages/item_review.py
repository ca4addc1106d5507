"""The technical report's review of each item's options."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from markupsafe import Markup

from tasks.reports.charts.lines import OptionCurve, option_chart
from tasks.reports.contents.results import Results
from tasks.runtime.stored import StoredRow, grouped
from warehouse.schema.item_review import ITEM_OPTIONS, OPTION_CURVES
from warehouse.schema.runs import FINDINGS

MOST_OPTIONS = 7  # the rarer ones are shown as one
FLAGS = ("key.", "items.")  # topics of the findings that flag an item


@dataclass(frozen=True)
class ShownOption:
    line: OptionCurve
    share: float
    correlation: float | None = None
    skill: str | None = None
    lacking_share: float | None = None

    def by_group(self, groups: Sequence[int]) -> list[float]:
        return [self.line.shares[group] for group in groups]


@dataclass(frozen=True)
class ReviewedItem:
    label: str
    findings: list[StoredRow]
    groups: list[int]
    options: list[ShownOption]
    chart: Markup


def item_review(results: Results) -> list[ReviewedItem]:
    """Reviews every item. Those with warnings come first, and then those with notes."""
    curves = grouped(results.tables[OPTION_CURVES], lambda row: (row.item, row.booklet, row.option))
    findings = (row for row in results.tables[FINDINGS] if row.code.startswith(FLAGS))
    flags = grouped(findings, lambda row: row.subject)
    reviewed = []
    for (item, booklet), rows in grouped(
        results.tables[ITEM_OPTIONS], lambda row: (row.item, row.booklet)
    ).items():
        shares = {
            row.option: {p.score_group: p.share for p in curves[item, booklet, row.option]} for row in rows
        }
        options, groups = _options(results, rows, shares), sorted(shares[rows[0].option])
        label = results.words("options.in_booklet", item=item, booklet=booklet) if booklet else item
        chart = option_chart([each.line for each in options], groups, results.words, label)
        reviewed.append(ReviewedItem(label, flags.pop(item, []), groups, options, chart))
    return sorted(
        reviewed, key=lambda each: (all(row.severity == "info" for row in each.findings), not each.findings)
    )


def _options(
    results: Results, rows: Sequence[StoredRow], shares: dict[str, dict[int, float]]
) -> list[ShownOption]:
    ranked = sorted(rows, key=lambda row: (not row.is_key, -row.share))
    rare = ranked[MOST_OPTIONS - 1 :] if len(rows) > MOST_OPTIONS else []
    shown = [*map(partial(_option, results, shares), (row for row in rows if row not in rare))]
    if rare:
        pooled = {group: sum(shares[row.option][group] for row in rare) for group in shares[rows[0].option]}
        line = OptionCurve(results.words("options.rest", n=len(rare)), False, pooled)
        shown.append(ShownOption(line, sum(row.share for row in rare)))
    return shown


def _option(results: Results, shares: dict[str, dict[int, float]], row: StoredRow) -> ShownOption:
    name = (
        row.option
        if row.kind in ("option", "written", "mark")
        else results.words(f"options.kinds.{row.kind}")
    )
    skill = row.missing_attribute and results.words.skill(row.missing_attribute)
    line = OptionCurve(name, row.is_key, shares[row.option])
    return ShownOption(line, row.share, row.correlation, skill, row.lacking_share)
