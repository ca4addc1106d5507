"""Files whose columns have names and types: Parquet, SPSS, Stata and SAS."""

import io
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from warehouse.errors import Refusal
from warehouse.readers.formats.grids import Batch, Grid, Text, batch_rows
from warehouse.readers.formats.sources import DATASETS, Source
from warehouse.readers.names import tidy
from warehouse.readers.settings import MAX_ANSWERS


class Unreadable(Exception):
    """ReadStat's objection to a file."""


def open_parquet(source: Source) -> Grid:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(source.stream())
    names = file.schema_arrow.names
    if file.metadata.num_rows * len(names) > MAX_ANSWERS:
        raise Refusal(f"{source.name} has more than {MAX_ANSWERS:,} cells, which is the limit.")
    batches = _numbered(file.iter_batches(batch_rows(len(names))))
    return Grid(source.name, tuple(map(tidy, names)), batches, part=source.part)


def open_dataset(source: Source, encoding: str | None) -> Grid:
    """Opens an SPSS, Stata or SAS file. Missing codes are kept, since their kinds are scored differently."""
    values, about = _read_stat(source, encoding)
    columns, labels, missing = {}, {}, {}
    for place, name in enumerate(about.column_names):
        columns[name], declared = _column(values.pop(name), name, about)
        named = about.variable_value_labels.get(name, {})
        is_numeric = about.readstat_variable_types[name] != "string"
        if named:
            labels[place] = {_code(value, is_numeric): tidy(label) for value, label in named.items()}
        if declared:
            missing[place] = {code: labels.get(place, {}).get(code, "") for code in declared}
    batches = _numbered(pa.table(columns).to_batches(batch_rows(len(columns))))
    header = tuple(map(tidy, columns))
    return Grid(source.name, header, batches, part=source.part, labels=labels, missing=missing)


def _read_stat(source: Source, encoding: str | None) -> Any:
    import pyreadstat

    kind = DATASETS[source.suffix]
    options = {} if kind == "xport" else {"user_missing": True}
    read = partial(getattr(pyreadstat, f"read_{kind}"), encoding=encoding, output_format="dict", **options)
    try:
        with suppress(OverflowError):  # a date past 9999: the file's dates then stay numbers
            return read(io.BytesIO(source.read()))
        return read(io.BytesIO(source.read()), disable_datetime_conversion=True)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise Unreadable(error) from None


def _column(values: Any, name: str, about: Any) -> tuple[Text, list[str]]:
    """Gives the cells, and the missing codes among them. SPSS declares ranges; Stata and SAS use .a to .z."""
    tags = set(about.missing_user_values.get(name, ()))
    column = pa.array([None if value in tags else value for value in values] if tags else values)
    if about.readstat_variable_types[name] == "float" and pa.types.is_floating(column.type):
        column = column.cast(pa.float32())  # or 0.83 is read as 0.8299999833
    if tags:
        tagged = pa.array([_code(value, True) if value in tags else None for value in values], pa.string())
        return pc.coalesce(tagged, as_text(column)), sorted(_code(tag, True) for tag in tags)
    ranges = about.missing_ranges.get(name, ())
    given = column.unique().drop_null().to_pylist() if ranges else ()
    declared = [value for value in given if any(each["lo"] <= value <= each["hi"] for each in ranges)]
    return as_text(column), [_code(value, False) for value in sorted(declared)]


def _code(value: float | str, is_numeric: bool) -> str:
    if isinstance(value, str):
        return f".{value.lower()}" if is_numeric else value
    return str(as_text(pa.array([value]))[0].as_py())


def _numbered(batches: Any) -> Iterator[Batch]:
    first_row = 1
    for batch in batches:
        yield Batch(np.arange(first_row, first_row + len(batch)), [as_text(each) for each in batch.columns])
        first_row += len(batch)


def as_text(column: Any) -> Text:
    """Converts an Arrow array of any type to the text that a person would write for its values."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return as_text(column.dictionary_decode())
    if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType) or "binary" in str(kind):
        return pa.array(map(_written, column.to_pylist()), pa.string())
    text = column.cast(pa.string())
    if pa.types.is_decimal(kind):  # whose zero is written 0E-10
        text = pc.replace_substring_regex(text, r"^(0)E-\d+$|^(-?\d+)\.0*$|(\.\d*[1-9])0+$", r"\1\2\3")
    if pa.types.is_floating(kind):  # an id must not turn into 1.2e+11, unless digits of it are lost
        numbers = column.cast(pa.float64())
        exact = 2.0 ** (np.finfo(kind.to_pandas_dtype()).nmant + 1)
        is_whole = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), exact))
        whole = pc.if_else(is_whole, numbers, None).cast(pa.int64()).cast(pa.string())
        text = pc.coalesce(whole, pc.if_else(pc.is_nan(numbers), None, text))
    return text.fill_null("")


def _written(value: object) -> str:
    """Some programs store text as bytes. Other bytes are given in hexadecimal."""
    if not isinstance(value, bytes):
        return "" if value is None else str(value)
    text = value.decode(errors="surrogateescape")
    return text if text.isprintable() else value.hex()
