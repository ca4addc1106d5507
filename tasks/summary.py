"""The few lines that close an ingest, read from the stored run."""

import textwrap
from collections.abc import Iterator

import duckdb

from tasks.linking.telling import link_lines
from tasks.pathways.settings import FIRM_SUPPORT
from warehouse import catalog
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse

WIDTH = 100
MOST_FINDINGS = 8

# Each query gives at most one line of text.
LINES = {
    "Cohort": """
        select format('{:,} students, {} items, {} attributes', (select sum(students) from patterns),
                      count(distinct item), count(distinct attribute))
        from qmatrix""",
    "Model": """
        select format('{} (BIC {:,.1f}){}', model, bic, if(converged, '', ', which did not converge'))
        from model_fits where is_selected""",
    "Mastery": """
        select string_agg(
            attribute || if(is_determined, format(' {:.0f}%', 100 * mastery), ' not determined') || if(
                mastery_high - mastery_low > 0.05,
                format(' ({:.0f}-{:.0f}%)', 100 * mastery_low, 100 * mastery_high), ''), ', ')
        from attribute_mastery""",
    "Path": "select string_agg(state, ' > ' order by step) from dominant_path",
    "Order": f"""
        select string_agg(attribute || if(support < {FIRM_SUPPORT}, ' (uncertain)', ''),
                          ', then ' order by step)
        from dominant_path""",
    "Levels": """
        select string_agg(format('{} {:.0f}%', name, 100 * share), ', ' order by level)
               || ', on this cohort''s own scale'
        from (select *, students / sum(students) over () as share from levels)""",
}
FINDINGS = """
    select severity, message from findings
    where severity <> 'info' or subject = 'monotonicity'
       or (step = 'intake' and subject in ('blanks', 'absentees'))
    order by severity, step
"""


def summary(warehouse: Warehouse, run_id: str) -> str:
    run = warehouse.snapshot().find(run_id)
    with catalog.connect_draft(warehouse.folder(run)) as connection:
        lines = [*_figures(connection), *_findings(connection)]
    if run.is_current:
        lines += link_lines(warehouse, run)
    reports = [f"Report: {file}" for file in warehouse.reports(run.run_id).glob("cohort.html")]
    body = [
        textwrap.fill(text, WIDTH, initial_indent=f"  {label:<9}", subsequent_indent=" " * 11)
        for label, text in lines
    ]
    return "\n".join([_headline(run), *body, *reports, f"Tables: {warehouse.catalog_file}"])


def _headline(run: RunEntry) -> str:
    if run.is_current:
        standing = "is current" + (f", in place of {run.replaced}" if run.replaced else "")
    else:
        standing = f"is stored but not current. `cogpath approve {run.run_id}` publishes it"
    return f"{run.exam} {run.year}: run {run.run_id} {standing}."


def _figures(connection: duckdb.DuckDBPyConnection) -> Iterator[tuple[str, str]]:
    for label, query in LINES.items():
        yield from ((label, text) for (text,) in connection.sql(query).fetchall() if text)


def _findings(connection: duckdb.DuckDBPyConnection) -> Iterator[tuple[str, str]]:
    findings = connection.sql(FINDINGS).fetchall()
    for severity, message in findings[:MOST_FINDINGS]:
        yield "Note" if severity == "info" else "Warning", message
    if more := findings[MOST_FINDINGS:]:
        yield "Warning", f"{len(more)} more are in the `findings` view."
