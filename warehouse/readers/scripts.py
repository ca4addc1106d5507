"""A few more scripts of an exam that has been analysed, read as its cohort was."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from warehouse.errors import Refusal
from warehouse.readers.cohorts import settle
from warehouse.readers.faults import describe
from warehouse.readers.keys import Key
from warehouse.readers.marks import Marker
from warehouse.readers.names import fold, listing
from warehouse.readers.settings import PerItem, ResponseSettings
from warehouse.readers.staging import Staging

if TYPE_CHECKING:
    import polars as pl


def read_scripts(
    path: Path, items: Sequence[str], key: Key, settings: ResponseSettings, blanks_are: str
) -> "pl.DataFrame":
    """student_id, answers over all of `items`, weight and the groups. Absentees are left out."""
    credit = {name: _of_items(getattr(settings, name), items) for name in ("correct_from", "max_score")}
    settings = settings.model_copy(update={"blank": blanks_are, **credit})
    staging = Staging(items, key, Marker(items, key, settings), settings)
    with staging.db:
        staging.load(path)
        cohort = settle(staging, keep_untaken=True)
        if count := staging.faults.counts.total():
            details = "\n".join(describe(staging.faults.listed))
            raise Refusal(f"Faults in {path.name}: {count:,}. Correct them and try again.", details)
        if staging.absent and blanks_are == "wrong":
            raise Refusal(f"{path.name} lacks these items: {listing(staging.absent)}.")
        answers = cohort.patterns().select("pattern", "answers")
        return cohort.students().join(answers, on="pattern", maintain_order="left").drop("pattern")


def _of_items(value: PerItem, items: Sequence[str]) -> PerItem:
    """The study may also have named items that were not analysed in the end."""
    names = set(map(fold, items))
    return (
        {item: each for item, each in value.items() if fold(item) in names}
        if isinstance(value, dict)
        else value
    )
