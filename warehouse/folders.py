"""The folder of one run or one product: a Parquet file per table, and any attachments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from warehouse.files import replace_bytes
from warehouse.schema import DOUBLE, Column, Table

if TYPE_CHECKING:
    import polars as pl

ROUNDING = 1e-9  # by judgement: far above the error of a sum of doubles, and far below any real excess

# A frame, a mapping of columns, or a list of rows (mappings or dataclasses).
Rows: TypeAlias = "pl.DataFrame | Mapping[str, Any] | Sequence[Any]"
Labels: TypeAlias = Mapping[str, str | int]  # in each stored row: exam, year and run_id, or a product's id


@dataclass(frozen=True)
class Folder:
    path: Path
    labels: Labels = field(hash=False)

    def files(self, table: Table) -> list[Path]:
        """Numbered parts come in the order of their numbers."""
        return sorted(self.path.glob(f"{table.name}.*parquet"), key=lambda file: (len(file.name), file.name))

    def has(self, table: Table) -> bool:
        return bool(self.files(table))

    def write(self, table: Table, rows: Rows, part: str = "") -> None:
        """Replaces the table, or one named part of it, so that a retried task leaves no duplicates."""
        name = ".".join(filter(None, (table.name, part, "parquet")))
        replace_bytes(self.path / name, parquet(labelled(table, conform(table, rows), self.labels)))

    def read(self, table: Table) -> "pl.DataFrame":
        """Reads the rows as they were written, without the labels."""
        return self.scan(table).collect()

    def read_or_empty(self, table: Table) -> "pl.DataFrame":
        """Reads a table that a run may lack, as one without a Q-matrix does."""
        return self.read(table) if self.has(table) else conform(table, [])

    def scan(self, table: Table) -> "pl.LazyFrame":
        """Reads lazily, so that only the columns and rows that are asked for get unpacked."""
        import polars as pl

        if not (files := self.files(table)):
            raise LookupError(f"{table.name} was not written in {self.path}.")
        rows = pl.concat([pl.scan_parquet(file.read_bytes()).drop(*self.labels) for file in files])
        return _with_added(table, rows) if table.added else rows

    def attach(self, name: str, content: bytes) -> None:
        """Stores a file that is not a table. It must hold no student's id: erasure does not look inside."""
        if name.startswith("."):  # scratch, which need not outlast a power cut
            (self.path / name).write_bytes(content)
        else:
            replace_bytes(self.path / name, content)

    def has_attachment(self, name: str) -> bool:
        return (self.path / name).exists()

    def attachment(self, name: str) -> bytes:
        return (self.path / name).read_bytes()


@dataclass(frozen=True, eq=False)
class Scratch:
    """A `Folder` in memory, for a command that stores nothing."""

    labels: Labels = field(default_factory=dict)
    _tables: dict[str, dict[str, "pl.DataFrame"]] = field(default_factory=dict)
    _attachments: dict[str, bytes] = field(default_factory=dict)
    _beneath: Folder | None = None

    def over(self, folder: Folder) -> "Scratch":
        """Gives a view that falls back on the folder for the tables that it lacks."""
        return replace(self, _beneath=folder)

    def has(self, table: Table) -> bool:
        return table.name in self._tables or bool(self._beneath and self._beneath.has(table))

    def write(self, table: Table, rows: Rows, part: str = "") -> None:
        self._tables.setdefault(table.name, {})[part] = conform(table, rows)

    def read(self, table: Table) -> "pl.DataFrame":
        import polars as pl

        if self._beneath and table.name not in self._tables:
            return self._beneath.read(table)
        return pl.concat(self._tables[table.name].values())

    def scan(self, table: Table) -> "pl.LazyFrame":
        return self.read(table).lazy()

    def attach(self, name: str, content: bytes) -> None:
        self._attachments[name] = content

    def has_attachment(self, name: str) -> bool:
        return name in self._attachments

    def attachment(self, name: str) -> bytes:
        return self._attachments[name]


def parquet(frame: "pl.DataFrame") -> bytes:
    buffer = BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


def conform(table: Table, rows: Rows) -> "pl.DataFrame":
    """Gives the rows as a frame with the table's columns, in its order and of its types."""
    import polars as pl

    types = _types(table.columns)
    if isinstance(rows, Sequence) and not rows:
        return pl.DataFrame(schema=types)
    frame = rows if isinstance(rows, pl.DataFrame) else pl.DataFrame(rows, infer_schema_length=None)
    absent, further = set(types) - set(frame.columns), set(frame.columns) - set(types)
    if absent or (further and not table.open_ended):
        raise ValueError(f"{table.name} lacks {sorted(absent)} and does not declare {sorted(further)}.")
    bounded = [_snapped(column) for column in table.columns if column.bounds and column.type == DOUBLE]
    return frame.select(*types, pl.exclude(*types)).cast(types).with_columns(bounded)


def labelled(table: Table, frame: "pl.DataFrame", labels: Labels) -> "pl.DataFrame":
    import polars as pl

    types = _types(table.all_columns)
    constants = {name: pl.lit(value, types[name]) for name, value in labels.items()}  # held once, not per row
    return frame.with_columns(**constants).select(*types, pl.exclude(*types))


def _with_added(table: Table, rows: "pl.LazyFrame") -> "pl.LazyFrame":
    import polars as pl

    stored, types = rows.collect_schema(), _types(table.columns)
    absent = {c.name: pl.lit(c.formerly, types[c.name]) for c in table.added if c.name not in stored}
    return rows.with_columns(**absent).select(*types) if absent else rows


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
