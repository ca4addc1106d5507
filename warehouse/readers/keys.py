"""Answer keys: the accepted answers, and the order of the items in each booklet."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from warehouse.errors import Refusal
from warehouse.readers.names import BOOKLET_HEADINGS, ITEM_HEADINGS, code, fold, number, respell
from warehouse.readers.qmatrix import name_faults
from warehouse.readers.tables import TextTable, read_table, refuse

KEY_HEADINGS = ("key", "answer key", "correct answer", "correct", "answer", "keys", "答案", "正确答案")
FORM_HEADINGS = (*BOOKLET_HEADINGS, "form", "version")
POSITION_HEADINGS = ("position", "order", "位置")
ANNULLED = {"*", "annulled", "void", "作废"}
EVERYONE = ""  # the booklet of a key that has no booklets


@dataclass(frozen=True)
class Key:
    """For each booklet, its items in order with their accepted answers. An item with none holds scores."""

    booklets: Mapping[str, Mapping[str, frozenset[str]]]

    @property
    def has_booklets(self) -> bool:
        return EVERYONE not in self.booklets

    @property
    def items(self) -> set[str]:
        return {item for form in self.booklets.values() for item in form}

    @property
    def annulled(self) -> set[str]:
        return {item for form in self.booklets.values() for item, keys in form.items() if keys & ANNULLED}

    @property
    def answers(self) -> set[str]:
        return {key for form in self.booklets.values() for keys in form.values() for key in keys} - ANNULLED


NO_KEY = Key({EVERYONE: {}})


def read_key(path: Path, items: Sequence[str], encoding: str | None = None) -> Key:
    """From one row per item, or one column per item. Items take the spelling that they have in `items`."""
    table = read_table(path, (*ITEM_HEADINGS, *KEY_HEADINGS, *FORM_HEADINGS, *items), encoding)
    if sum(table.find(item) is not None for item in items[:50]) > 1:
        table = _one_row_per_item(table)
    names = respell(table.column(*ITEM_HEADINGS), items)
    is_order_only = len(table.header) == 1 + _has(table, FORM_HEADINGS) + _has(table, POSITION_HEADINGS)
    keys = [""] * len(names) if is_order_only else table.column(*KEY_HEADINGS)
    booklets = [code(each) for each in table.column(*FORM_HEADINGS)] if _has(table, FORM_HEADINGS) else None
    _check(table, booklets)
    forms: dict[str, dict[str, frozenset[str]]] = {}
    for index in _in_order(table, booklets):
        form = forms.setdefault(booklets[index] if booklets else EVERYONE, {})
        form[names[index]] = _accepted(keys[index])
    return Key(forms)


def _has(table: TextTable, headings: Iterable[str]) -> bool:
    return table.find(*headings) is not None


def _one_row_per_item(table: TextTable) -> TextTable:
    place = table.find(*FORM_HEADINGS)
    cells = [
        (number, (row[place] if place is not None else "", heading, row[column]))
        for number, row in zip(table.numbers, table.rows, strict=True)
        for column, heading in enumerate(table.header)
        if column != place and row[column] and heading and fold(heading) not in ITEM_HEADINGS
    ]
    first = 1 if place is None else 0
    return replace(
        table,
        header=("booklet", "item", "key")[first:],
        rows=tuple(row[first:] for _, row in cells),
        numbers=tuple(number for number, _ in cells),
    )


def _check(table: TextTable, booklets: Sequence[str] | None) -> None:
    if not table.rows:
        raise Refusal(f"{table.path.name} lists no items.")
    faults = list(name_faults(table, table.find(*ITEM_HEADINGS) or 0, booklets))
    place = table.find(*FORM_HEADINGS) or 0
    faults += [
        table.fault(index, place, "is not a booklet") for index, b in enumerate(booklets or ()) if not b
    ]
    refuse(faults, "A key has one row for each item, or for each booklet and item.")


def _in_order(table: TextTable, booklets: Sequence[str] | None) -> list[int]:
    """The rows by position, which must run without a gap in each booklet: a gap would shift the key."""
    indexes = list(range(len(table.rows)))
    place = table.find(*POSITION_HEADINGS)
    if place is None:
        return indexes
    positions = [number(row[place]) for row in table.rows]
    indexes.sort(key=lambda index: positions[index] or 0)
    faults, last = [], dict[str, float]()
    for index in indexes:
        booklet, position = booklets[index] if booklets else EVERYONE, positions[index]
        if position is None or position != last.get(booklet, position - 1) + 1:
            faults.append(table.fault(index, place, "does not follow the position before it"))
        last[booklet] = position or 0
    refuse(faults, "List every position of each booklet once, with the items that are not analysed too.")
    return indexes


def _accepted(key: str) -> frozenset[str]:
    """`A|C` accepts either. So do `A/C`, `(A), (C)` and `A or C`, but `3/4` is one answer."""
    letters = [each.strip("(). ") for each in re.split(r"[|/,;、或]|\bor\b", fold(key))]
    are_letters = all(len(each) == 1 and each.isalpha() for each in letters)
    return frozenset(code(each) for each in (letters if are_letters else key.split("|")) if each.strip(" .-"))
