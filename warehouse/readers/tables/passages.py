"""The file of passages: which items share a text, a figure or a stem."""

from collections.abc import Sequence
from pathlib import Path

from warehouse.errors import Refusal
from warehouse.readers.names import BLANKS, ITEM_HEADINGS, fold, listing, respell
from warehouse.readers.tables.keys import named_as
from warehouse.readers.tables.text_tables import read_table, refuse

PASSAGE_HEADINGS = ("passage", "passages", "passage id", "passage name", "testlet", "stem", "材料", "篇章")
NO_PASSAGE = {*BLANKS, "–", "—", "none", "无"}


def read_passages(
    path: Path, items: Sequence[str], unused: Sequence[str] = (), encoding: str | None = None
) -> dict[str, str]:
    """Gives the passage of each item that has one. Items are spelt as they are in `items`.

    The file may also name the `unused` columns of the responses, which are not items of this analysis.
    """
    table = read_table(path, (*ITEM_HEADINGS, *PASSAGE_HEADINGS), encoding)
    names, cells = named_as(table.column(*ITEM_HEADINGS), items), table.column(*PASSAGE_HEADINGS)
    passages, known = respell(cells, reversed(cells)), set(map(fold, [*items, *unused]))
    place, first, faults = table.find(*ITEM_HEADINGS) or 0, dict[str, int](), []
    for index in (index for index, passage in enumerate(passages) if fold(passage) not in NO_PASSAGE):
        earlier = first.setdefault(names[index], index)
        if not names[index] or fold(names[index]) not in known:
            faults.append(table.fault(index, place, "is not an item of this exam"))
        elif passages[earlier] != passages[index]:
            problem = f"is already in the passage {passages[earlier]}, by row {table.numbers[earlier]}"
            faults.append(table.fault(index, place, problem))
    refuse(faults, f"Give each item at most one passage. The items are {listing(items)}.")
    if len({passages[index] for index in first.values()}) == len(first):
        raise Refusal(
            f"{path.name} puts no two items in the same passage. Write a passage's name beside each of its "
            "items, or leave the file out."
        )
    return {item: passages[index] for item, index in first.items()}
