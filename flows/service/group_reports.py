"""Schools' and classes' reports for the browser: a list of them, one of them, or all in a ZIP file.

They name students, so they are written anew for each request, and kept nowhere.
"""

import shutil
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlencode

import polars as pl
from jinja2 import Template

from tasks.release.standing import sentence_on
from tasks.reports.contents.results import Results
from tasks.reports.contents.roster import roster, students
from tasks.reports.pages.bundles import write_class_reports
from tasks.reports.pages.classes import ClassPages
from warehouse.readers.names import naturally
from warehouse.schema.inputs import STUDENTS
from warehouse.store import Warehouse

Groups = Mapping[str, str]  # the value of each column that the students share

INDEX = """\
<!doctype html><html lang="en"><title>Schools' reports</title><link rel="icon" href="data:,">
<style>body { font: 1rem/1.6 system-ui; max-width: 48rem; margin: 2rem auto; padding: 0 1rem }</style>
<h1>Schools' reports{% for column, value in within.items() %}, {{ column }} {{ value }}{% endfor %}</h1>
<p>{{ standing }}</p>
{% for column, groups in sizes.items() %}
<h2>By {{ column }}</h2>
<p><a href="{{ link('zip', within, by=column) }}">Download all {{ groups|length }} by {{ column }}</a>.
They name students, so give each to its own teachers only.</p>
<ul>{% for value, size in groups %}{% set group = dict(within, **{column: value}) %}
<li><a href="{{ link('group', group) }}">{{ value or '(none given)' }}</a>, students: {{ size }}
{% if sizes|length > 1 %}(<a href="{{ link('groups', group) }}">divide further</a>){% endif %}
{% endfor %}</ul>
{% else %}
<p>This run has no schools. Name their column in <code>groups</code>, under <code>[responses]</code> in the
study file, and ingest the year again.</p>
{% endfor %}
"""


def index(store: Warehouse, results: Results, within: Groups) -> str:
    """Lists the groups of every other column, among the students who are `within` these."""

    def link(show: str, groups: Groups, **more: str) -> str:
        query = {"run": results.run.run_id, "warehouse": store.root, "show": show}
        return "?" + urlencode(query | {"column": [*groups], "value": [*groups.values()]} | more, doseq=True)

    columns = results.study["responses"]["groups"]
    everyone = results.tables.folder.read(STUDENTS)
    if within:
        everyone = everyone.join(roster(results, groups=within), "student_id", "semi")
    sizes = {column: _sizes(everyone[column]) for column in columns if column not in within}
    standing = sentence_on(store.snapshot(), results.run.run_id)
    template: Template = Template(INDEX, autoescape=True)
    return template.render(standing=standing, within=within, sizes=sizes, link=link)


def one(results: Results, group: Groups) -> str:
    return ClassPages(results).page(group, list(students(roster(results, groups=group))))


def zipped(store: Warehouse, results: Results, within: Groups, by: str) -> bytes:
    """Writes them in a draft of the warehouse, which is private, and is swept if this process is killed."""
    with store.draft() as draft:
        write_class_reports(results, [by], within, draft / "reports")
        return Path(shutil.make_archive(str(draft / "all"), "zip", draft / "reports")).read_bytes()


def _sizes(values: pl.Series) -> list[tuple[str, int]]:
    counts = values.alias("value").fill_null("").value_counts().rows()
    return sorted(counts, key=lambda row: naturally(row[0].casefold()))
