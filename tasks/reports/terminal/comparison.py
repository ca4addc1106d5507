"""A comparison of years in words, read from its tables."""

from collections.abc import Iterable, Iterator, Mapping

from tasks.reports.contents.notes import condensed, notes
from tasks.reports.contents.pairs import YearPair, direction, movement, pairs, trend
from tasks.reports.contents.results import LevelNames, skill_names
from tasks.runtime.stored import StoredRow, Tables
from tasks.wording.sentences import Words
from warehouse.folders import Folder
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse

LabelledText = tuple[str, str]  # a label and its text
MOST_STATES = 8


def describe(
    folder: Folder, from_year: int, to_year: int, skills: Mapping[str, str], levels: LevelNames
) -> str:
    """`skills` and `levels` have the board's names, as `skill_names` and `level_names` give them."""
    t = Words("en", skills)
    [pair] = [pair for pair in pairs(Tables(folder)) if pair.years == (from_year, to_year)]
    sections = {
        "mastery": _mastery(pair, t),
        "levels": _levels(pair, levels, t),
        "states": _states(pair, t),
        "ability": _ability(pair.link, t),
        "order": _order(pair, t),
        "findings": ((note.severity, note.text) for note in notes(pair.findings, t)),
    }
    return _laid_out(_headline(pair, t), sections, t)


def describe_trend(folder: Folder, skills: Mapping[str, str]) -> str | None:
    """Describes the change from the first linked year to the last, if over one link lies between them."""
    t = Words("en", skills)
    if not (whole := trend(Tables(folder))):
        return None
    ability = [(row.change, row.change_low, row.change_high) for row in [whole.ability] if row]
    sections = {
        "mastery": [
            (t.skill(row.attribute), _judged(row, row.mastery - row.change, row.mastery, t))
            for row in whole.mastery
        ],
        "ability": [_mean(*each, t) for each in ability],
    }
    years = dict(zip(("earlier", "later"), whole.years, strict=True))
    link = t("terminal.comparison.whole")
    return _laid_out(
        t("terminal.comparison.headline", exam=folder.labels["exam"], link=link, **years), sections, t
    )


def _laid_out(headline: str, sections: Mapping[str, Iterable[LabelledText]], t: Words) -> str:
    lines = [headline]
    for title, section in sections.items():
        if rows := list(section):
            width = max(len(label) for label, _ in rows)
            lines += ["", t(f"terminal.comparison.{title}")]
            lines += [f"  {label:<{width}}  {text}" for label, text in rows]
    return "\n".join(lines)


def link_lines(warehouse: Warehouse, run: RunEntry) -> Iterator[LabelledText]:
    """The lines of an ingest's summary that compare a current run with the years next to it."""
    snapshot = warehouse.snapshot()
    if not (comparison := snapshot.current_product("comparison", run.exam)):
        return
    t = Words("en", skill_names(warehouse, snapshot.current_runs(run.exam)))
    tables = Tables(warehouse.folder(comparison))
    for pair in pairs(tables):
        if run.year in pair.years:
            worst_first = sorted(pair.changes, key=lambda row: row.change if row.is_determined else 1)
            yield "link", _headline(pair, t)
            yield "change", t.few(f"{t.skill(row.attribute)} {_change(row, t)}" for row in worst_first)
            yield from (("ability", text) for _, text in _ability(pair.link, t))
            yield from (("warning", note.text) for note in condensed(pair.findings, t) if note.is_warning)


def _headline(pair: YearPair, t: Words) -> str:
    link, exam = pair.link, pair.tables.folder.labels["exam"]
    kind = t(f"terminal.comparison.{link.link}")
    if link.anchors:
        kind = t("terminal.comparison.anchors", link=kind, n=link.anchors, drifted=link.drifted_anchors)
    return t("terminal.comparison.headline", exam=exam, earlier=link.from_year, later=link.to_year, link=kind)


def _mastery(pair: YearPair, t: Words) -> Iterator[LabelledText]:
    for row in pair.changes:
        text = _judged(row, row.from_mastery, row.to_mastery, t) if row.is_determined else _change(row, t)
        yield t.skill(row.attribute), text


def _levels(pair: YearPair, names: LevelNames, t: Words) -> Iterator[LabelledText]:
    for row in pair.levels:
        yield names[pair.levels_year][row.level], _judged(row, row.from_share, row.to_share, t)


def _states(pair: YearPair, t: Words) -> Iterator[LabelledText]:
    """The states whose shares changed most.

    They get no verdict, since among so many some would pass by chance.
    """
    for row in sorted(pair.states, key=lambda row: (-abs(row.change), row.state))[:MOST_STATES]:
        yield row.state, _shares(row, row.from_share, row.to_share, t)


def _ability(link: StoredRow, t: Words) -> Iterator[LabelledText]:
    if link.ability_change is not None:
        yield _mean(link.ability_change, link.ability_change_low, link.ability_change_high, t)


def _mean(change: float, low: float, high: float, t: Words) -> LabelledText:
    return t("terminal.comparison.mean"), f"{_interval(change, low, high, t)}  {_verdict(low, high, t)}"


def _order(pair: YearPair, t: Words) -> Iterator[LabelledText]:
    for year, order in pair.orders.items():
        names = (
            t("terminal.summary.firm" if is_firm else "terminal.summary.uncertain", attribute=name)
            for name, is_firm in order.items()
        )
        yield str(year), t.listing(names) or t("found.no_order")


def _change(row: StoredRow, t: Words) -> str:
    """Words a change in mastery.

    An undetermined one gets only its interval, since a single figure would mislead.
    """
    if row.is_determined:
        return _interval(row.change, row.change_low, row.change_high, t)
    return t(f"terminal.comparison.{movement(row)}", low=row.change_low, high=row.change_high)


def _judged(row: StoredRow, before: float, after: float, t: Words) -> str:
    return f"{_shares(row, before, after, t)}  {_verdict(row.change_low, row.change_high, t)}"


def _shares(row: StoredRow, before: float, after: float, t: Words) -> str:
    change = _interval(row.change, row.change_low, row.change_high, t)
    return t("terminal.comparison.shares", before=before, after=after, change=change)


def _interval(change: float, low: float, high: float, t: Words) -> str:
    """Words a change with its interval. It is rounded first, so that it never reads -0.000."""
    return t("terminal.comparison.interval", change=round(change, 3), low=low, high=high)


def _verdict(low: float, high: float, t: Words) -> str:
    return t(f"terminal.comparison.{direction(low, high)}")
