"""Which columns are items, when the Q-matrix does not say or does not list them all."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from warehouse.errors import Refusal
from warehouse.readers.marks import BLANKS, written_mark
from warehouse.readers.names import code, fold, listing

Cells = Sequence[str]  # a sample of a column

LOW_TOP = 5  # marks: no kind of question is doubted for being worth this many
HIGHEST_TOP = 100
LIKE_A_TOTAL = 0.97  # a correlation with the sum of the items


@dataclass(frozen=True)
class Verdict:
    items: list[str]
    doubtful: list[str]


def judge_columns(columns: Mapping[str, Cells], codes: Collection[str] = ()) -> Verdict:
    """Items are numbered alike and hold marks. Any other column that could hold marks is doubtful."""
    marks = {name: _marks(cells, {*BLANKS, *codes}) for name, cells in columns.items()}
    families = defaultdict(list)
    for name in columns:
        families[_shape(name)].append(name)
    kinds = [
        names
        for shape, names in families.items()
        if "#" in shape
        and len(names) > 1
        and 2 * sum(marks[name] is not None for name in names) >= len(names)
    ]
    tops = {name: _top(marks[name]) for name in columns}
    kinds.sort(key=lambda names: (-len(names), np.median([tops[name] for name in names])))
    usual = [np.median([tops[name] for name in names]) for names in kinds]
    taken = {
        name
        for names, top in zip(kinds, usual, strict=True)
        if top <= max(LOW_TOP, usual[0])
        for name in names
    }
    scored = [own for name in taken if (own := marks[name]) is not None]
    total = np.nansum(scored, axis=0) if scored else None
    doubtful = [name for name in columns if name not in taken and _could_be_item(marks[name], total)]
    return Verdict([name for name in columns if name in taken], doubtful)


def matching(patterns: Sequence[str], names: Collection[str]) -> list[str]:
    """The names that the `items` setting gives, where `*` stands for any text."""
    found: list[str] = []
    for pattern in patterns:
        wildcards = re.sub(r"[\[?]", r"[\g<0>]", fold(pattern))
        own = [name for name in names if fnmatchcase(fold(name), wildcards)] if "*" in pattern else [pattern]
        if not own:
            raise Refusal(
                f"`items` in the study file has {pattern}, which matches no column.",
                details=f"The responses have: {listing(names, 12)}",
            )
        found += own
    return found


def _shape(name: str) -> str:
    """`b3.1`, `b12` and `b7a` are numbered alike."""
    return re.sub(r"\d+([., ]\d+|\(\w{1,3}\))*([a-z]\b)?", "#", fold(name))


def _marks(cells: Cells, blanks: Collection[str]) -> NDArray[np.float64] | None:
    """None unless most of what is filled in are marks or options."""
    known = {cell: written_mark(cell)[0] for cell in set(cells) if code(cell) not in blanks}
    known |= {cell: 0.0 for cell in known if re.fullmatch("[a-h]", code(cell))}
    marks = np.array([known.get(cell) for cell in cells], float)
    return marks if 2 * np.isfinite(marks).sum() >= sum(cell in known for cell in cells) else None


def _top(marks: NDArray[np.float64] | None) -> float:
    return 0.0 if marks is None else float(np.nanmax(marks, initial=0))


def _could_be_item(marks: NDArray[np.float64] | None, total: NDArray[np.float64] | None) -> bool:
    """Not a constant, a serial number, a measurement or the total."""
    if marks is None or len(seen := np.unique(marks[np.isfinite(marks)])) < 2 or seen[-1] > HIGHEST_TOP:
        return False
    is_known = np.isfinite(marks)
    if len(seen) == is_known.sum() > 10 or (seen[0] > LOW_TOP and seen[0] > seen[-1] / 2):
        return False
    if total is None or not total[is_known].std():
        return True
    return bool(np.corrcoef(marks[is_known], total[is_known])[0, 1] < LIKE_A_TOTAL)
