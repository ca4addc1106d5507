"""Answer keys: the accepted answers, and the order of the items in each booklet."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from pydantic import TypeAdapter

from warehouse.errors import Refusal
from warehouse.readers.names import ITEM_HEADINGS, REMARK_HEADINGS, code, fold, number, respell, tidy
from warehouse.readers.tables.qmatrix import name_faults
from warehouse.readers.tables.text_tables import TextTable, read_table, refuse

KEY_HEADINGS = (
    *("key", "answer key", "correct answer", "correct response", "correct option", "correct", "answer"),
    *("keys", "response", "response/mapping", "solution", "答案", "正确答案", "标准答案", "参考答案"),
)
WORTH_HEADINGS = (
    *("worth", "max score", "max", "marks", "mark", "points", "point value", "max points", "score", "weight"),
    *("分值", "满分", "分数"),
)
BOOKLET_HEADINGS = ("booklet", "booklet id", "题本", "卷别")
FORM_HEADINGS = (*BOOKLET_HEADINGS, "form", "version", "key version", "key letter")
POSITION_HEADINGS = ("position", "order", "位置")
ANNULLED = {"*", "annulled", "void", "作废"}
KEY_FILE = "key.json"  # in a stored run
EVERYONE = ""  # the booklet of a key that has no booklets


@dataclass(frozen=True)
class Key:
    """For each booklet, its items in order with their accepted answers. An item with none holds scores."""

    booklets: Mapping[str, Mapping[str, frozenset[str]]]
    worth: Mapping[str, float] = field(default_factory=dict)  # by item, where the key says

    @property
    def has_booklets(self) -> bool:
        return EVERYONE not in self.booklets

    @cached_property
    def items(self) -> dict[str, None]:
        """The items of all booklets, as an ordered set."""
        return {item: None for form in self.booklets.values() for item in form}

    @property
    def keyed(self) -> set[str]:
        """The items that have an answer."""
        return {item for form in self.booklets.values() for item, keys in form.items() if keys - ANNULLED}

    @property
    def accepted(self) -> list[frozenset[str]]:
        return [keys - ANNULLED for form in self.booklets.values() for keys in form.values()]

    @property
    def annulled(self) -> set[str]:
        return {item for form in self.booklets.values() for item, keys in form.items() if keys & ANNULLED}

    @property
    def answers(self) -> set[str]:
        return {code(key) for keys in self.accepted for key in keys}

    def to_json(self) -> bytes:
        return json.dumps({"booklets": self.booklets, "worth": self.worth}, default=sorted).encode()

    @classmethod
    def from_json(cls, content: bytes) -> "Key":
        return TypeAdapter(cls).validate_json(content)


NO_KEY = Key({EVERYONE: {}})


def read_key(
    path: Path, items: Sequence[str], encoding: str | None = None, cased: Collection[str] = ()
) -> Key:
    """Reads a key with a row per item, or a column per item. Items are spelt as they are in `items`."""
    table = read_table(path, (*ITEM_HEADINGS, *KEY_HEADINGS, *FORM_HEADINGS, *items), encoding)
    if _lies_across(table, items):
        table = _one_row_per_item(table, items)
    names = named_as(table.column(*ITEM_HEADINGS), items)
    others = sum(_has(table, each) for each in (FORM_HEADINGS, POSITION_HEADINGS, WORTH_HEADINGS))
    keys = [""] * len(names) if len(table.header) == 1 + others else table.column(*KEY_HEADINGS)
    booklets = [code(each) for each in table.column(*FORM_HEADINGS)] if _has(table, FORM_HEADINGS) else None
    if not table.rows:
        raise Refusal(f"{path.name} lists no items.")
    faults = list(name_faults(table, table.find(*ITEM_HEADINGS) or 0, booklets))
    nameless = [index for index, booklet in enumerate(booklets or ()) if not booklet]
    faults += table.faults(nameless, table.find(*FORM_HEADINGS) or 0, "is not a booklet")
    refuse(faults, "A key has one row for each item, or for each booklet and item.")
    accepted = accepted_answers(list(zip(names, keys, strict=True)), cased)
    forms: dict[str, dict[str, frozenset[str]]] = {}
    for index in _in_order(table, booklets):
        form = forms.setdefault(booklets[index] if booklets else EVERYONE, {})
        form[names[index]] = accepted[index]
    return Key(forms, _worth(table, names, keys))


def _lies_across(table: TextTable, items: Sequence[str]) -> bool:
    is_plain = any(_has(table, each) for each in (KEY_HEADINGS, WORTH_HEADINGS, POSITION_HEADINGS))
    is_wide = len(table.header) > max(2, len(table.rows))
    return sum(table.find(item) is not None for item in items[:50]) > 1 or (is_wide and not is_plain)


def named_as(names: Sequence[str], items: Sequence[str]) -> tuple[str, ...]:
    """A key may number the questions 1, 2, 3 whose items are named Q1, Q2, Q3."""
    numbered = {int(found[0]): item for item in items if len(found := re.findall(r"\d+", item)) == 1}
    if len(numbered) == len(items) and all(fold(name).isdecimal() for name in names):
        names = [numbered.get(int(fold(name)), name) for name in names]
    return respell(names, [*reversed(names), *items])


def _worth(table: TextTable, names: Sequence[str], keys: Sequence[str]) -> dict[str, float]:
    place, worth, faults = table.find(*WORTH_HEADINGS), dict[str, float](), []
    is_given = place is not None and any(row[place] for row in table.rows)
    for index, row in enumerate(table.rows):
        if place is None or ANNULLED & set(map(fold, row)) or not (row[place] or (is_given and keys[index])):
            continue
        if not 0 < (value := number(row[place]) or 0) < float("inf"):
            faults.append(table.fault(index, place, "is not a positive number"))
        elif worth.setdefault(names[index], value) != value:
            faults.append(table.fault(index, place, "is not what the item is worth in another booklet"))
    refuse(faults, "Give each item one worth, above 0. To annul an item, write * as its key.")
    return worth


def _has(table: TextTable, headings: Iterable[str]) -> bool:
    return table.find(*headings) is not None


def _one_row_per_item(table: TextTable, items: Sequence[str]) -> TextTable:
    """Transposes a key that has a column per item. A row of the items' worth becomes a column."""
    form = table.find(*FORM_HEADINGS)
    worth = next((row for row in table.rows if fold(row[0]) in WORTH_HEADINGS), ("",) * len(table.header))
    labels = (*ITEM_HEADINGS, *FORM_HEADINGS, "")
    if fold(last := table.header[-1]) in set(REMARK_HEADINGS) - set(map(fold, items)):
        raise Refusal(
            f"{table.path.name} ends in a column named {last}. If it holds remarks, delete it. "
            "If it is an item, name it in `items` in the study file."
        )
    cells = [
        (number, (row[form or 0], heading, row[place], worth[place]))
        for number, row in zip(table.numbers, table.rows, strict=True)
        for place, heading in enumerate(table.header)
        if row is not worth and (row[place] or worth[place]) and fold(heading) not in labels
        if fold(row[place]) not in KEY_HEADINGS
    ]
    first = 1 if form is None else 0
    header, rows = ("booklet", "item", "key", "worth")[first:], tuple(row[first:] for _, row in cells)
    return replace(table, header=header, rows=rows, numbers=tuple(number for number, _ in cells))


def _in_order(table: TextTable, booklets: Sequence[str] | None) -> list[int]:
    """Sorts the rows by position. A gap in a booklet's positions would shift its key, and is refused."""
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


def accepted_answers(keys: Sequence[tuple[str, str]], cased: Collection[str]) -> list[frozenset[str]]:
    """Parses each item's key. The keys of the `cased` items keep their letter case."""
    letters, exact = {*"abcdefgh", *(fold(key) for _, key in keys)}, set(map(fold, cased))
    return [
        frozenset(filter(None, map(tidy, key.split("|"))))
        if fold(item) in exact and fold(key) not in ANNULLED
        else _accepted(key, letters)
        for item, key in keys
    ]


def _accepted(key: str, options: set[str]) -> frozenset[str]:
    """`A|C` accepts either. So do `A/C`, `(A), (C)` and `A or C`, but `3/4` and `N/A` are one answer."""
    letters = [each.strip("(). ") for each in re.split(r"[|/,;、或]|\bor\b", fold(key))]
    are_letters = all(len(each) == 1 and each.isalpha() for each in letters)
    are_letters &= "/" not in key or set(letters) <= options
    return frozenset(code(each) for each in (letters if are_letters else key.split("|")) if each.strip(" .-"))
