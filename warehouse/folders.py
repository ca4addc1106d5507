"""The folder of one run or one comparison: a Parquet file per table, and any attachments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from warehouse.files import replace_bytes
from warehouse.schema import DOUBLE, Column, Table

if TYPE_CHECKING:
    import polars as pl

ROUNDING = 1e-9

# A frame, a mapping of columns, or a list of rows (mappings or dataclasses).
Rows: TypeAlias = "pl.DataFrame | Mapping[str, Any] | Sequence[Any]"


@dataclass(frozen=True)
class Folder:
    path: Path
    # Stored in each row: exam, year and run_id, or exam and comparison_id.
    labels: Mapping[str, str | int] = field(hash=False)

    def files(self, table: Table) -> list[Path]:
        return sorted(self.path.glob(f"{table.name}.*parquet"))

    def has(self, table: Table) -> bool:
        return bool(self.files(table))

    def write(self, table: Table, rows: Rows, part: str = "") -> None:
        """Replaces the table, or one named part of it, so that a retried task leaves no duplicates."""
        import polars as pl

        frame = _frame(table, rows)
        labels = self.labels.items()
        frame = frame.with_columns(pl.repeat(value, frame.height).alias(name) for name, value in labels)
        types = _types(table.all_columns)
        name = ".".join(filter(None, (table.name, part, "parquet")))
        frame = frame.select(*types, pl.exclude(*types)).cast(types)
        bounded = [_snapped(column) for column in table.columns if column.bounds and column.type == DOUBLE]
        replace_bytes(self.path / name, parquet(frame.with_columns(bounded)))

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


def parquet(frame: "pl.DataFrame") -> bytes:
    buffer = BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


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


def _snapped(column: Column) -> "pl.Expr":
    """A sum of probabilities can pass 1 by a rounding error. Anything further out is left to be refused."""
    import polars as pl

    value = pl.col(column.name)
    clipped = value.clip(*column.bounds or ())
    return pl.when((value - clipped).abs() < ROUNDING).then(clipped).otherwise(value)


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
