"""A view or other rows as a CSV, Parquet or Excel file, and a whole warehouse as one DuckDB file."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import product
from pathlib import Path

import duckdb
import polars as pl
import xlsxturbo

from warehouse import catalog, schema, views
from warehouse.database import in_memory
from warehouse.destinations import check_outside, writing
from warehouse.errors import Refusal
from warehouse.integrity import naming_damage
from warehouse.queries import as_cell
from warehouse.schema import Relation, View, literal
from warehouse.schema.growth import GROWTH
from warehouse.sittings import is_of
from warehouse.store import Warehouse

SCHEMAS = ("main", "history")
GROUP = "A group: the column of this name in the response file, as text."
BATCH = 200_000  # rows in memory at a time, by judgement
EXCEL_ROWS, EXCEL_TEXT = 1_048_575, 32_767  # under the header; characters in a cell


def export_view(warehouse: Warehouse, view: str, file: Path, exam: str | None, year: int | None) -> int:
    """Writes a view in the format that the file's suffix names, and gives the number of rows."""
    check_destination(warehouse, file)
    schema_name, relation = _find(view)
    exams = _checked_exams(warehouse, exam, year)
    with catalog.connect(warehouse) as connection, _writing(warehouse, file) as draft:
        rows = connection.sql(_chosen(connection, f"{schema_name}.{relation.name}", relation, exams, year)[0])
        if not (count := len(rows)):
            raise Refusal(
                f"{view} has no rows for the runs chosen, so nothing was written. `cogpath runs` lists them; "
                f"history.{relation.name} also has those that are not current."
            )
        check_size(file, view, count, ", or narrow it with --exam and --year")
        WRITERS[file.suffix.lower()](rows, draft)
    return count


def export_rows(warehouse: Warehouse, rows: pl.DataFrame, file: Path) -> None:
    """Writes rows that are not stored. The caller checks the destination and the size before making them."""
    with in_memory() as connection, _writing(warehouse, file) as draft:
        WRITERS[file.suffix.lower()](connection.from_arrow(rows.to_arrow()), draft)


def check_destination(warehouse: Warehouse, file: Path) -> None:
    if file.suffix.lower() not in WRITERS:
        raise Refusal(f"Rows are exported as {', '.join(WRITERS)}. End the file's name with one of them.")
    check_outside(warehouse, file)


def check_size(file: Path, name: str, rows: int, otherwise: str = "") -> None:
    if WRITERS[file.suffix.lower()] is _write_excel and rows > EXCEL_ROWS:
        raise Refusal(
            f"{name} has {rows:,} rows, and an Excel sheet holds {EXCEL_ROWS:,}. "
            f"Export it as CSV or Parquet{otherwise}."
        )


def export_warehouse(warehouse: Warehouse, file: Path, exam: str | None, year: int | None) -> None:
    """Writes the catalog's views to a DuckDB file, with a table for each that reads stored files."""
    if file.suffix.lower() != ".duckdb":
        raise Refusal("Name a view to export, or end the file's name with .duckdb to export them all.")
    check_outside(warehouse, file)
    exams = _checked_exams(warehouse, exam, year)
    with catalog.connect(warehouse) as connection, _writing(warehouse, file) as draft:
        [(source,)] = connection.sql("select current_database()").fetchall()
        options = f"storage_version {literal(catalog.OLDEST_CLIENT)}"
        connection.execute(f"attach {literal(draft)} as target ({options}); begin")
        connection.execute(f"copy from database {source} to target (schema)")
        stored = [relation for relation in schema.relations() if not isinstance(relation, View)]
        for name, relation in product(SCHEMAS, stored):
            place = f"{name}.{relation.name}"
            rows, groups = _chosen(connection, f"{source}.{place}", relation, exams, year)
            connection.execute(f"drop view target.{place}; create table target.{place} as {rows}")
            for group in groups:
                connection.execute(f"comment on column target.{place}.{group} is {literal(GROUP)}")
        for name in SCHEMAS:
            connection.execute(";".join(views.comments(f"target.{name}", {each.name for each in stored})))
        connection.execute("commit; detach target")


def _chosen(
    connection: duckdb.DuckDBPyConnection, place: str, relation: Relation, exams: list[str], year: int | None
) -> tuple[str, list[str]]:
    """Gives the query for the chosen runs, and its group columns. Those of other runs are dropped."""
    rows, declared = f"from {place} where {_condition(relation, exams, year)}", relation.all_columns
    groups = [_quoted(name) for name in connection.sql(rows).columns[len(declared) :]]
    [counts] = (
        connection.sql(f"select {', '.join(f'count({g})' for g in groups)} {rows}").fetchall()
        if groups
        else [()]
    )
    kept = [name for name, count in zip(groups, counts, strict=True) if count]
    return f"select {', '.join([*(_quoted(column.name) for column in declared), *kept])} {rows}", kept


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@contextmanager
def _writing(warehouse: Warehouse, file: Path) -> Iterator[Path]:
    try:
        with writing(file) as draft, naming_damage(*warehouse.folders()):
            yield draft
    except (duckdb.IOException, duckdb.TransactionException, xlsxturbo.FileError) as error:
        raise Refusal(f"{file} could not be written. Check that its disk has room.", str(error)) from None


def _checked_exams(warehouse: Warehouse, exam: str | None, year: int | None) -> list[str]:
    """Gives the stored names of the exam and its sittings. An empty list stands for every exam."""
    snapshot = warehouse.snapshot()
    names = {run.exam for run in snapshot.runs_of(None, year) if not exam or is_of(run.exam, exam)}
    if not (names or (exam and snapshot.current_product(GROWTH, exam))):
        raise Refusal("No stored run fits, so there is nothing to export. `cogpath runs` lists them.")
    return sorted({*names, snapshot.spelling(exam)}) if exam else []


def _find(view: str) -> tuple[str, Relation]:
    relations = {relation.name: relation for relation in schema.relations()}
    schema_name, _, name = view.lower().rpartition(".")
    if name not in relations or schema_name not in ("", *SCHEMAS):
        guess = "".join(f" Did you mean {each}?" for each in get_close_matches(name, relations, 1))
        raise Refusal(f"There is no view named {view}.{guess} `cogpath sql 'show tables'` lists them.")
    return schema_name or "main", relations[name]


def _condition(relation: Relation, exams: list[str], year: int | None) -> str:
    """Filters on the exams and the year. A comparison of two years belongs to the later one."""
    year_column = "year" if any(column.name == "year" for column in relation.all_columns) else "to_year"
    of_exams = f"exam in ({', '.join(map(literal, exams))})" if exams else "true"
    return of_exams if year is None else f"{of_exams} and {year_column} = {literal(year)}"


def _batches(rows: duckdb.DuckDBPyRelation) -> Iterator[pl.DataFrame]:
    return map(pl.DataFrame, rows.to_arrow_reader(BATCH))


def _write_parquet(rows: duckdb.DuckDBPyRelation, file: Path) -> None:
    rows.write_parquet(str(file), compression="zstd")


def _write_csv(rows: duckdb.DuckDBPyRelation, file: Path) -> None:
    """Writes CSV with a byte-order mark, without which Excel misreads any text that is not ASCII."""
    with file.open("wb") as out:
        pl.DataFrame(schema=[as_cell(name) for name in rows.columns]).write_csv(out, include_bom=True)
        for batch in _batches(rows):
            guarded = [_guarded(column) for column in batch if column.dtype == pl.String]
            batch.with_columns(guarded).write_csv(out, include_header=False)


def _guarded(texts: pl.Series) -> pl.Series:
    formulas = {text: cell for text in texts.unique() if (cell := as_cell(text)) != text}
    return texts.replace(formulas) if formulas else texts


def _write_excel(rows: duckdb.DuckDBPyRelation, file: Path) -> None:
    """Text is written as text, whatever it looks like."""
    frame = rows.pl()
    is_long = pl.any_horizontal(False, pl.col(pl.String).str.len_chars() > EXCEL_TEXT)
    if long := frame.select(is_long.arg_true() + 1).to_series().head(1).to_list():
        raise Refusal(f"Row {long[0]} has more text than an Excel cell holds. Export it as CSV or Parquet.")
    with _spooling_in(file.parent):
        xlsxturbo.df_to_xlsx(
            frame,
            file,
            freeze_panes=True,
            column_widths={"_all": 18},
            header_format={"bold": True},
            constant_memory=True,
        )


@contextmanager
def _spooling_in(folder: Path) -> Iterator[None]:
    """xlsxturbo gathers a sheet in a file under TMPDIR, and panics if that cannot be written."""
    before = os.environ.get("TMPDIR")
    os.environ["TMPDIR"] = str(folder)
    try:
        yield
    except BaseException as fault:
        if type(fault).__name__ == "PanicException":  # its class cannot be imported
            raise xlsxturbo.FileError(str(fault)) from None
        raise
    finally:
        del os.environ["TMPDIR"]
        os.environ.update({} if before is None else {"TMPDIR": before})


WRITERS: dict[str, Callable[[duckdb.DuckDBPyRelation, Path], None]] = {
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".xlsx": _write_excel,
}
