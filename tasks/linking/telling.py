"""A comparison in words, read from its tables."""

from collections.abc import Iterator

import duckdb

from warehouse import catalog
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse

MOST_STATES = 8
INTERVAL = "format('{:+.3f} ({:+.3f} to {:+.3f})', round(change, 3) + 0.0, change_low, change_high)"
MARK = "if(change_low > 0, 'rose', if(change_high < 0, 'fell', 'no clear change'))"
PAIR = "from_year = $from_year and to_year = $to_year"


def _shares(quantity: str) -> str:
    return f"format('{{:.3f}} to {{:.3f}}  ', from_{quantity}, to_{quantity}) || {INTERVAL}"


def _if_determined(text: str) -> str:
    """A single figure for a poorly determined change would mislead."""
    return f"""case when is_determined then {text} when change is null then 'not linked'
                    else format('not determined ({{:+.3f}} to {{:+.3f}})', change_low, change_high) end"""


# Each query gives a name and a text per line. States get no verdict: of so many, some would pass by chance.
SECTIONS = {
    "Mastery": f"""
        select attribute, {_if_determined(f"{_shares('mastery')} || '  ' || {MARK}")} from cohort_changes
        where {PAIR} and (select link <> 'unlinked' from pair)""",
    "Levels, by the base year's cuts": f"""
        select 'level ' || level, {_shares("share")} || '  ' || {MARK} from level_changes
        where {PAIR} and change is not null""",
    "States with the largest changes (by chance, one interval in 20 leaves out zero)": f"""
        select state, {_shares("share")} from state_changes
        where {PAIR} order by abs(change) desc, state limit {MOST_STATES}""",
    "Ability, in the earlier cohort's standard deviations": f"""
        select 'mean', {INTERVAL} || '  ' || {MARK}
        from (select ability_change as change, ability_change_low as change_low,
                     ability_change_high as change_high from pair)
        where change is not null""",
    "Order of acquisition": f"""
        select unnest([from_year::text, to_year::text]), unnest([from_order, to_order]) from pair
        where to_order <> ''
        union all
        select 'in doubt', string_agg(attribute, ', ') from order_changes
        where {PAIR} and not is_determined having count(*) > 0""",
    "Findings": f"select severity, message from comparison_findings where {PAIR}",
}
HEADLINE = """
    select format('{} {} to {}: {}', exam, from_year, to_year, replace(link, '_', ' '))
           || if(anchors > 0, format(' (anchors: {}, drifted: {})', anchors, drifted_anchors), '')
    from pair
"""
CHANGES = f"""
    select string_agg(attribute || ' ' || {_if_determined(INTERVAL)}, ', ') from cohort_changes
    where {PAIR} and (select link <> 'unlinked' from pair)
"""
LEVELS = """
    select format('By the cuts of {}, which compare across years: ', base_year)
           || string_agg(format('level {} {:.0f}%', level, 100 * share), ', ' order by level)
    from linked_levels where year = ? and year <> base_year group by base_year
"""


def describe(connection: duckdb.DuckDBPyConnection, from_year: int, to_year: int) -> str:
    """`connection` has the views over one comparison."""
    lines = [_rows(connection, HEADLINE, from_year, to_year)[0][0]]
    for title, query in SECTIONS.items():
        if rows := _rows(connection, query, from_year, to_year):
            width = max(len(name) for name, _ in rows)
            lines += ["", title, *(f"  {name:<{width}}  {text}" for name, text in rows)]
    return "\n".join(lines)


def link_lines(warehouse: Warehouse, run: RunEntry) -> Iterator[tuple[str, str]]:
    """For the summary of an ingest: how a current run compares with the years next to it."""
    if not (comparison := warehouse.snapshot().current_comparison(run.exam)):
        return
    with catalog.connect_draft(warehouse.folder(comparison)) as connection:
        pairs = f"select from_year, to_year from cohort_links where {run.year} in (from_year, to_year)"
        for years in connection.sql(pairs).fetchall():
            yield "Link", _rows(connection, HEADLINE, *years)[0][0]
            yield from (("Change", text) for (text,) in _rows(connection, CHANGES, *years) if text)
            findings = _rows(connection, SECTIONS["Findings"], *years)
            yield from (("Warning", text) for severity, text in findings if severity == "warning")
        yield from (("Levels", text) for (text,) in connection.execute(LEVELS, [run.year]).fetchall())


def _rows(
    connection: duckdb.DuckDBPyConnection, query: str, from_year: int, to_year: int
) -> list[tuple[str, ...]]:
    years = {"from_year": from_year, "to_year": to_year}
    return connection.execute(f"with pair as (from cohort_links where {PAIR}) {query}", years).fetchall()
