"""The files that a proposal or a plan leaves for the experts to edit."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from cdm_engine import QMatrix
from cdm_engine.learning import Draft
from warehouse.destinations import writing
from warehouse.errors import Refusal
from warehouse.queries import as_cell


def check_free(outputs: Sequence[Path], inputs: Iterable[Path | None], overwrite: bool) -> None:
    """Refuses outputs that would replace a file, before any work is done.

    The first is the one that the user named.
    """
    if outputs[0].suffix.lower() != ".csv":
        raise Refusal(f"{outputs[0]} would be a CSV file. Give it a name that ends in .csv.")
    read = {file.resolve() for file in inputs if file}
    if taken := [file for file in outputs if file.resolve() in read]:
        raise Refusal(f"{taken[0]} is one of the inputs, and would be replaced. Give --out another name.")
    if (taken := [file for file in outputs if file.exists()]) and not overwrite:
        raise Refusal(f"{taken[0]} exists already. Give --out another name, or --overwrite to replace it.")


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(as_cell, row) for row in rows)
    return text.getvalue()


def qmatrix_csv(qmatrix: QMatrix) -> str:
    """The Q-matrix as CSV. It has a `step` column only if some item has a row for each step."""
    rows = Draft.of(qmatrix)
    labels = {"item": rows.items} | ({"step": tuple(rows.steps)} if qmatrix.by_step else {})
    cells = rows.cells.T.astype(int).tolist()
    return as_csv([(*labels, *qmatrix.attributes), *zip(*labels.values(), *cells, strict=True)])


def save(file: Path, text: str) -> None:
    """Excel reads a CSV file as UTF-8 only if it starts with a byte order mark."""
    with writing(file) as draft:
        draft.write_text(text, "utf-8" if text.isascii() or file.suffix == ".html" else "utf-8-sig")
