"""The data dictionary, as Markdown written from the schema."""

from collections.abc import Iterator

from warehouse import schema
from warehouse.schema import EXAM, RUN, RUN_ID, YEAR, Column, Relation, product_id
from warehouse.schema.guide import INTERNAL, START_HERE, description

HEADER = ("| Column | Type | Meaning | Values |", "|---|---|---|---|")
INTRODUCTION = """\
# Data dictionary

For analysts who write queries: every view and column. [The guide](guide.md#asking-in-sql) has queries to
start from, and [Terms](reference.md#terms) explains the words. `cogpath dictionary` writes this page from the
schema.

Every name below is a view in `warehouse.duckdb`. Schema `main` shows each cohort's current run and each
exam's current comparison and growth; `history` shows all that are stored. A view of runs starts with `exam`,
`year` and `run_id`. Any other starts with `exam` and ends with `comparison_id` or `growth_id`.
"""


def dictionary() -> str:
    relations = sorted(schema.relations(), key=lambda relation: relation.name)
    labels = (EXAM, YEAR, RUN_ID, *map(product_id, schema.product_kinds()))
    lines = [
        INTRODUCTION,
        *HEADER,
        *map(_row, labels),
        "",
        "## Start here",
        "",
        "| View | Answers |",
        "|---|---|",
    ]
    lines += [f"| [{name}](#{name}) | {question} |" for name, question in START_HERE.items()]
    public = [relation for relation in relations if relation.name not in INTERNAL]
    parts = {
        f"Views of {scope}s": [r for r in public if r.scope == scope]
        for scope in (RUN, *schema.product_kinds())
    }
    parts["Internal views"] = [relation for relation in relations if relation.name in INTERNAL]
    for title, own in parts.items():
        lines += ["", f"## {title}", "", ", ".join(f"[{r.name}](#{r.name})" for r in own)]
        lines += [line for relation in own for line in _section(relation)]
    return "\n".join(lines) + "\n"


def _section(relation: Relation) -> Iterator[str]:
    yield from ("", f"### {relation.name}", "", description(relation), "", *HEADER)
    yield from map(_row, relation.columns)


def _row(column: Column) -> str:
    values = [*(f"`{value}`" for value in column.values or ()), *_bounds(column), *["null"] * column.nullable]
    values += ["personal"] * column.personal
    meaning = column.description.replace("|", "\\|")
    return f"| `{column.name}` | {column.type} | {meaning} | {', '.join(values)} |"


def _bounds(column: Column) -> list[str]:
    low, high = column.bounds or (None, None)
    if low is None:
        return [] if high is None else [f"up to {high:g}"]
    return [f"from {low:g}" if high is None else f"{low:g} to {high:g}"]
