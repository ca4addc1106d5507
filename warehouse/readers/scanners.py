"""Text in fixed columns, as scanners write it."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from warehouse.readers.faults import Faults, FileFault
from warehouse.readers.grids import Batch, Grid
from warehouse.readers.sources import Source

BATCH_ROWS = 100_000


def open_fixed_width(
    source: Source, encoding: str, fields: Mapping[str, tuple[int, int]], skip_rows: int, faults: Faults
) -> Grid:
    """`fields` gives the first and last character of each, counted from 1."""
    width = max(last for _, last in fields.values())

    def batches() -> Iterator[Batch]:
        with source.text(encoding) as file:
            lines, first_row = islice(file, skip_rows, None), skip_rows + 1
            while chunk := list(islice(lines, BATCH_ROWS)):
                text = pc.utf8_trim(pa.array(chunk), "\ufeff\n\x1a")
                is_cut = _cut_lines(text, width, is_ended=chunk[-1].endswith("\n"))
                rows = np.arange(first_row, first_row + len(chunk))
                problem = f"the row has fewer than the {width} characters in `fixed_width`"
                cut = (FileFault("ragged_rows", source.name, int(row), None, problem) for row in rows[is_cut])
                faults.add(cut, int(is_cut.sum()))
                text = pc.utf8_rpad(text, width)
                columns = [pc.utf8_slice_codeunits(text, first - 1, last) for first, last in fields.values()]
                yield Batch(rows, columns).where(~is_cut)
                first_row += len(chunk)

    return Grid(source.path, tuple(fields), batches(), encoding, part=source.part)


def _cut_lines(lines: Any, width: int, is_ended: bool) -> Any:
    """Short lines, unless the scanner plainly drops the spaces at the end of every line."""
    is_filled = np.asarray(pc.not_equal(pc.utf8_trim_whitespace(lines), ""))
    is_short = is_filled & (np.asarray(pc.utf8_length(lines)) < width)
    keeps_spaces = (is_filled & np.asarray(pc.ends_with(lines, " "))).any()
    may_be_trimmed = np.asarray(pc.string_is_ascii(lines)) & (not keeps_spaces)
    may_be_trimmed[-1] &= is_ended
    return is_short & ~may_be_trimmed
