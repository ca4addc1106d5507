"""Opening a file of any format as grids of text."""

import csv
import lzma
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pyarrow as pa
from python_calamine import CalamineError

from warehouse.errors import Refusal
from warehouse.readers.faults import Faults
from warehouse.readers.formats import datasets, sheets, text, workbooks
from warehouse.readers.formats.grids import Batch, Grid
from warehouse.readers.formats.sources import DATASETS, PAGES, PARQUET, WORKBOOKS, Source, unpack
from warehouse.readers.names import fold
from warehouse.readers.settings import MAX_FILE_BYTES, MAX_TABLE_BYTES, FileFormat

Format = Literal["text", "page", "workbook", "parquet", "dataset"]
APPLIES_TO: dict[str, tuple[set[Format], str]] = {
    "encoding": ({"text", "page", "dataset"}, "text, web pages and SPSS, Stata or SAS files"),
    "delimiter": ({"text"}, "text files"),
    "fixed_width": ({"text"}, "text files"),
    "sheet": ({"workbook", "page"}, "workbooks"),
}
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a zip archive; an OLE compound file
DAMAGE = (
    *(pa.ArrowException, csv.Error, CalamineError, ParseError, datasets.Unreadable),
    *(BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError, OSError),
)


def open_grids(path: Path, form: FileFormat, expected: Iterable[str], faults: Faults) -> Iterator[Grid]:
    """Opens a response file. The `expected` headings help to find its header and its sheets."""
    return _grids(path, form, expected, faults, is_cohort=True)


def open_table(path: Path, encoding: str | None, expected: Iterable[str], faults: Faults) -> Grid:
    """Opens a small table, which must be one grid."""
    first, *others = _grids(path, FileFormat(encoding=encoding), expected, faults, is_cohort=False)
    if others:
        raise Refusal(f"{path.name} holds several files. Unpack it, and give the one that is meant.")
    return first


def check_size(path: Path, limit: int) -> None:
    if (size := path.stat().st_size) > limit:
        raise Refusal(
            f"{path.name} has {size / 1e6:,.0f} MB. The limit for such a file is {limit / 1e6:,.0f} MB."
        )


def check_settings(files: Iterable[Path], form: FileFormat) -> None:
    """Each setting must apply to at least one of the files."""
    idle = {name: kinds for name, kinds in APPLIES_TO.items() if getattr(form, name)}
    for file in files if idle else ():
        with _explaining(file.name):
            found = {_format(source) for source in unpack(file, MAX_FILE_BYTES)}
        idle = {name: kinds for name, kinds in idle.items() if not found & kinds[0]}
    problems = [
        f"`{name}` applies only to {kinds}, and the responses have none." for name, (_, kinds) in idle.items()
    ]
    if form.skip_rows and not form.fixed_width:
        problems.append("`skip_rows` applies only with `fixed_width`: titles above a header need no setting.")
    if form.delimiter and form.fixed_width:
        problems.append("`delimiter` does not apply with `fixed_width`.")
    if problems:
        raise Refusal(" ".join([*problems, "Correct the study file."]))


def _grids(
    path: Path, form: FileFormat, expected: Iterable[str], faults: Faults, is_cohort: bool
) -> Iterator[Grid]:
    limit, names = MAX_FILE_BYTES if is_cohort else MAX_TABLE_BYTES, {fold(name) for name in expected}
    check_size(path, limit)
    with _explaining(path.name):
        for source in unpack(path, limit):
            with _explaining(source.name):
                grids = _open(source, form, names, faults, is_cohort)
            yield from (replace(grid, batches=_explained(grid)) for grid in grids)


def _open(
    source: Source, form: FileFormat, expected: Collection[str], faults: Faults, is_cohort: bool
) -> list[Grid]:
    kind, choose = _format(source), sheets.of_cohort if is_cohort else sheets.of_table
    if kind == "parquet":
        return [datasets.open_parquet(source)]
    if kind == "dataset":
        return [datasets.open_dataset(source, form.encoding)]
    if kind == "workbook":
        return choose(source, workbooks.read_sheets(source, form.sheet), expected)
    encoding = form.encoding or text.detect_encoding(source)
    if kind == "page":
        grids = choose(source, sheets.read_page(source, encoding, form.sheet), expected)
        return [replace(grid, encoding=encoding) for grid in grids]
    if form.fixed_width:
        return [text.open_fixed_width(source, encoding, form.fixed_width, form.skip_rows, faults)]
    return [text.open_delimited(source, encoding, form, expected, faults, is_cohort)]


def _format(source: Source) -> Format:
    """Platforms give a workbook's name to text and to web pages, so that Excel opens them."""
    if source.suffix in PARQUET:
        return "parquet"
    if source.suffix in DATASETS:
        return "dataset"
    with source.open() as file:
        start = file.read(1000)
    if start.startswith(WORKBOOK_SIGNATURES):
        return "workbook"
    is_markup = start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith((b"<", b"MIME-Version"))
    return "page" if source.suffix in PAGES or (is_markup and source.suffix in WORKBOOKS) else "text"


def _explained(grid: Grid) -> Iterator[Batch]:
    with _explaining(grid.name):
        yield from (batch for batch in grid.batches if len(batch.rows))


@contextmanager
def _explaining(name: str) -> Iterator[None]:
    """A library's own message may quote a row, so it goes in the details."""
    try:
        yield
    except UnicodeError:
        raise Refusal(f"{name} is not in the encoding that the study file names.") from None
    except DAMAGE as error:
        if isinstance(error, OSError) and error.errno:  # the storage's fault, which may pass
            raise
        raise Refusal(
            f"{name} cannot be read: it is damaged, locked with a password, or not of the kind that "
            "its name or its `encoding` says. Save it again as CSV, Excel, Parquet or SPSS.",
            details=str(error)[:300],
        ) from None
