"""The folder of one run or one comparison: a Parquet file per table, and any attachments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from warehouse.files import replace_bytes, replacing
from warehouse.schema import Column, Table

if TYPE_CHECKING:
    import polars as pl

# A frame, a mapping of columns, or a list of rows (mappings or dataclasses).
Rows: TypeAlias = "pl.DataFrame | Mapping[str, Any] | Sequence[Any]"


@dataclass(frozen=True)
class Folder:
    path: Path
    labels: Mapping[str, str | int]  # exam, year and run_id, or exam and comparison_id: stored in each row

    def files(self, table: Table) -> list[Path]:
        return sorted(self.path.glob(f"{table.name}.*parquet"))

    def has(self, table: Table) -> bool:
        return bool(self.files(table))

    def write(self, table: Table, rows: Rows, part: str = "") -> None:
        """Replaces the table, or one named part of it, so that a retried task leaves no duplicates."""
        import polars as pl

        frame = _frame(table, rows)
        if frame.height:
            frame = frame.with_columns(pl.lit(value).alias(name) for name, value in self.labels.items())
        else:
            frame = frame.with_columns(pl.Series(name, [], pl.Null) for name in self.labels)
        types = _types(table.all_columns)
        name = ".".join(filter(None, (table.name, part, "parquet")))
        with replacing(self.path / name) as partial, partial.open("wb") as file:
            frame.select(*types, pl.exclude(*types)).cast(types).write_parquet(file)

    def read(self, table: Table) -> "pl.DataFrame":
        """The rows as written, without the labels. A table that was not written has none."""
        import polars as pl

        parts = [pl.read_parquet(file.read_bytes()).drop(*self.labels) for file in self.files(table)]
        return pl.concat(parts, how="diagonal") if parts else _frame(table, [])

    def attach(self, name: str, content: bytes) -> None:
        """Stores a file that is not a table. It must hold no student's id: erasure does not look inside."""
        replace_bytes(self.path / name, content)

    def attachment(self, name: str) -> bytes:
        return (self.path / name).read_bytes()


def _frame(table: Table, rows: Rows) -> "pl.DataFrame":
    import polars as pl

    if isinstance(rows, Sequence) and not rows:
        return pl.DataFrame(schema=_types(table.columns))
    frame = rows if isinstance(rows, pl.DataFrame) else pl.DataFrame(rows, infer_schema_length=None)
    declared = {column.name for column in table.columns}
    absent, further = declared - set(frame.columns), set(frame.columns) - declared
    if absent or (further and not table.open_ended):
        raise ValueError(f"{table.name} lacks {sorted(absent)} and does not declare {sorted(further)}.")
    return frame


def _types(columns: Sequence[Column]) -> "pl.Schema":
    import polars as pl

    types = {
        "VARCHAR": pl.String(),
        "BIGINT": pl.Int64(),
        "INTEGER": pl.Int32(),
        "DOUBLE": pl.Float64(),
        "BOOLEAN": pl.Boolean(),
        "TIMESTAMP": pl.Datetime("us"),
    }
    return pl.Schema({column.name: types[column.type] for column in columns})
