"""Opening a file of any format as a grid of text."""

import csv
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from warehouse.errors import Refusal
from warehouse.readers import scanners, text
from warehouse.readers.faults import Faults
from warehouse.readers.grids import BATCH_CELLS, HEAD_ROWS, Batch, Grid, batches_of, find_header, recognised
from warehouse.readers.limits import MAX_ANSWERS, MAX_FILE_BYTES
from warehouse.readers.names import fold, listing, tidy
from warehouse.readers.settings import FileFormat
from warehouse.readers.sources import PARQUET, SPSS, WORKBOOKS


def open_grid(path: Path, form: FileFormat, expected: Iterable[str], faults: Faults) -> Grid:
    """`expected` names help to tell the header from titles, and the right sheet from the others."""
    check_size(path, MAX_FILE_BYTES)
    with _explaining(path):
        grid = _open(path, form, {fold(name) for name in expected}, faults)

    def batches() -> Iterator[Batch]:
        with _explaining(path):
            yield from (batch for batch in grid.batches if len(batch.rows))

    return replace(grid, batches=batches())


def open_grids(path: Path, form: FileFormat, expected: Iterable[str], faults: Faults) -> Iterator[Grid]:
    yield open_grid(path, form, expected, faults)


def check_settings(files: Iterable[Path], form: FileFormat) -> None:
    """Each setting must apply to one of the files."""
    if form.sheet and not any(file.suffix.lower() in WORKBOOKS for file in files):
        raise Refusal("`sheet` applies only to workbooks. Take it out of the study file.")


def check_size(path: Path, limit: int) -> None:
    if (size := path.stat().st_size) > limit:
        raise Refusal(
            f"{path.name} has {size / 1e6:,.0f} MB. The limit for such a file is {limit / 1e6:,.0f} MB."
        )


def _open(path: Path, form: FileFormat, expected: Collection[str], faults: Faults) -> Grid:
    suffix = path.suffix.lower()
    if suffix in WORKBOOKS:
        return _workbook(path, form.sheet, expected)
    if suffix in PARQUET:
        return _parquet(path)
    if suffix in SPSS:
        return _spss(path)
    encoding = form.encoding or text.detect_encoding(path)
    if form.fixed_width:
        return scanners.open_fixed_width(path, encoding, form.fixed_width, form.skip_rows, faults)
    return text.open_delimited(path, encoding, form.delimiter, expected, faults)


@contextmanager
def _explaining(path: Path, *errors: type[Exception]) -> Iterator[None]:
    """A library's own message may quote a row, so it goes in the details."""
    try:
        yield
    except UnicodeError:
        raise Refusal(f"{path.name} is not in the encoding that the study file names.") from None
    except (pa.ArrowException, csv.Error, *errors) as error:
        raise Refusal(
            f"{path.name} cannot be read: it is damaged, locked with a password, or not of the kind that "
            "its name or its `encoding` says. Save it again as CSV, Excel, Parquet or SPSS.",
            details=str(error)[:300],
        ) from None


def _workbook(path: Path, name: str | None, expected: Collection[str]) -> Grid:
    import fastexcel

    with _explaining(path, fastexcel.FastExcelError):
        book = fastexcel.read_excel(path)
        names = [each for each in book.sheet_names if name is None or fold(each) == fold(name)]
        if not names:
            raise Refusal(f"{path.name} has no sheet named {name}. It has {listing(book.sheet_names)}.")
        sheets = [book.load_sheet(each, header_row=None, skip_rows=0, dtypes="string") for each in names]
        tables = {sheet.name: _cells(sheet) for sheet in sheets if sheet.height}
    grids = {name: _under_header(path, table, expected) for name, table in tables.items()}
    scores = {name: recognised(grid.header, expected) for name, grid in grids.items()}
    if not scores:
        raise Refusal(f"{path.name} is empty.")
    best = [name for name, score in scores.items() if score and 2 * score > max(scores.values())] or [*scores]
    if len(best) > 1:
        raise Refusal(
            f"{path.name} has several sheets that could be meant: {listing(best)}. "
            "Save each as a file of its own or, for responses, set `sheet` in the study file."
        )
    return grids[best[0]]


def _cells(sheet: Any) -> Any:
    """A failed formula comes back empty, and would then be scored as a blank."""
    batch, failed = sheet.to_arrow_with_errors()
    table, rows = pa.table(batch), defaultdict(list)
    for error in failed.errors if failed else ():
        rows[error.offset_position[1]].append(error.offset_position[0])
    for place, in_error in rows.items():
        column = pc.if_else(np.isin(np.arange(len(table)), in_error), "#ERROR!", table.column(place))
        table = table.set_column(place, table.column_names[place], column)
    return table


def _under_header(path: Path, table: Any, expected: Collection[str]) -> Grid:
    head = [[cell or "" for cell in row.values()] for row in table.slice(0, HEAD_ROWS).to_pylist()]
    start = find_header(path, head, expected)
    header = tuple(map(tidy, head[start]))
    return Grid(
        path, header, (each.without(header) for each in batches_of(table.slice(start + 1), start + 2))
    )


def _parquet(path: Path) -> Grid:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(pa.OSFile(str(path)))
    names = file.schema_arrow.names
    if file.metadata.num_rows * len(names) > MAX_ANSWERS:
        raise Refusal(f"{path.name} has more than {MAX_ANSWERS:,} cells, which is the limit.")
    size = max(1, BATCH_CELLS // max(1, len(names)))

    def tables() -> Iterator[Iterator[Batch]]:
        first_row = 1
        for batch in file.iter_batches(size):
            yield batches_of(pa.table(batch), first_row)
            first_row += len(batch)

    return Grid(path, tuple(map(tidy, names)), chain.from_iterable(tables()))


def _spss(path: Path) -> Grid:
    import pyreadstat

    with _explaining(path, pyreadstat.ReadstatError, pyreadstat.PyreadstatError):
        # User-missing codes stay codes: omitted and not administered are scored differently.
        frame, _ = pyreadstat.read_sav(path, user_missing=True, output_format="polars")
    return Grid(path, tuple(map(tidy, frame.columns)), batches_of(frame.to_arrow(), 1))
