"""A hierarchy's blueprint and matrices, as text for test developers."""

import csv
import io
import re
from collections.abc import Iterator, Sequence

from cdm_engine import QMatrix
from cdm_engine.hierarchy import Combination, Hierarchy, blueprint
from cdm_engine.states import state_labels
from tasks.intake.qmatrix import given_qmatrix, refusing
from tasks.intake.hierarchy import load_hierarchy
from tasks.study import Study
from warehouse.errors import Refusal
from warehouse.queries import as_cell
from warehouse.readers.hierarchy import read_hierarchy
from warehouse.readers.names import listing

MOST_LINES = 60


def load_design(study: Study, form: str | None) -> tuple[Hierarchy, QMatrix | None]:
    """Without a Q-matrix, the attributes are those of the hierarchy's file, in order: A2 before A10."""
    source, encoding = form or study.hierarchy or study.ahm.form, study.responses.tables_encoding
    if source is None or (form and study.hierarchy):
        raise Refusal("Give either --hierarchy FILE or --form.")
    if study.qmatrix or study.design.raters:
        qmatrix = given_qmatrix(study)
        return load_hierarchy(source, qmatrix.attributes, encoding), qmatrix
    if isinstance(source, str):
        raise Refusal("A ready-made hierarchy takes its attributes from a Q-matrix: add --qmatrix FILE.")
    names = read_hierarchy(source, encoding=encoding).attributes
    ordered = sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(9), name))
    return load_hierarchy(source, tuple(ordered), encoding), None


def describe(hierarchy: Hierarchy, qmatrix: QMatrix | None) -> Iterator[str]:
    with refusing("The hierarchy"):
        plan = blueprint(hierarchy, qmatrix)
    combinations = sorted(
        plan.combinations, key=lambda each: (-len(each.attributes), each.state), reverse=True
    )
    yield f"Attributes, in the order of a state's digits: {', '.join(hierarchy.attributes)}"
    yield f"The hierarchy permits {len(hierarchy.states):,} states and {len(combinations):,} kinds of item."
    essential = [_combination(each, qmatrix) for each in combinations if each.is_essential]
    yield from _section("Combinations that need items, to tell every state apart", essential)
    if qmatrix:
        yield from _section("Of these, the form lacks", [_combination(each, None) for each in plan.lacking])
        omissions = [f"{item} omits {', '.join(names)}" for item, names in plan.omissions.items()]
        yield from _section("Q-matrix rows that omit a prerequisite", omissions)
        yield from _section("States that the form cannot tell apart", list(map(listing, plan.lookalikes)))
    further = [_combination(each, qmatrix) for each in combinations if not each.is_essential]
    yield from _section("Further combinations that an item may have", further)


def matrix_csv(name: str, hierarchy: Hierarchy, qmatrix: QMatrix | None) -> str:
    """The incidence matrices have a row per potential item, like a Q-matrix file."""
    with refusing("The hierarchy"):
        corner, rows, columns = "prerequisite", list(hierarchy.attributes), hierarchy.attributes
        if name == "expected":
            corner, rows, entries = (
                "state",
                state_labels(hierarchy.states),
                hierarchy.expected_responses(qmatrix),
            )
            columns = qmatrix.items if qmatrix else columns
        elif name in ("incidence", "reduced"):
            entries = (hierarchy.incidence if name == "incidence" else hierarchy.reduced_incidence).T
            corner, rows = "item", [f"item{number}" for number in range(1, len(entries) + 1)]
        else:
            entries = getattr(hierarchy, name)
    text = io.StringIO()
    table = [(corner, *columns), *zip(rows, *entries.T.astype(int).tolist(), strict=True)]
    csv.writer(text, lineterminator="\n").writerows(map(as_cell, row) for row in table)
    return text.getvalue().rstrip("\n")


def _combination(combination: Combination, qmatrix: QMatrix | None) -> str:
    count = f"{combination.items:>3} item{' ' if combination.items == 1 else 's'}  " if qmatrix else ""
    return f"{combination.state}  {count}{' + '.join(combination.attributes)}"


def _section(title: str, lines: Sequence[str]) -> Iterator[str]:
    yield f"\n{title}: {len(lines) or 'none'}"
    yield from (f"  {line}" for line in lines[:MOST_LINES])
    if len(lines) > MOST_LINES:
        yield f"  and {len(lines) - MOST_LINES:,} more"
