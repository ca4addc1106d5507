"""Which columns are items, when nothing names them all."""

import re
from collections import defaultdict
from collections.abc import Mapping
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from warehouse.readers.layout.samples import Sample
from warehouse.readers.layout.spans import MARK_WORD, TOP_WORD
from warehouse.readers.names import fold

LOW_TOP = 5  # marks: no kind of question is doubted for being worth this many
HIGHEST_TOP = 100
TOTAL = re.compile(r"total( (score|marks?|points))?|总分")
LIKE_A_TOTAL = 0.97  # a correlation with the sum of the items


class Verdict(NamedTuple):
    items: list[str]
    doubtful: list[str]


def judge_columns(columns: Mapping[str, Sample], sure: Mapping[str, Sample] = {}) -> Verdict:
    """Items are numbered alike and hold marks. Any other column that could hold marks is doubtful."""
    columns, families = {**sure, **columns}, defaultdict(list)
    for name in columns:
        families[_shape(name)].append(name)
    tops = {
        shape: median(float(np.nanmax(columns[name].marks, initial=0)) for name in names)
        for shape, names in families.items()
        if "#" in shape
        and len(names) > 1
        and 2 * sum(_holds_answers(columns[n]) for n in names) >= len(names)
    }
    usual = min(tops, key=lambda shape: (-len(families[shape]), len(shape), tops[shape]), default="")
    kinds = [
        shape
        for shape, top in tops.items()
        if top <= max(LOW_TOP, tops[usual])
        and not any(f" {other} " in f" {shape} " for other in tops.keys() - {shape})
    ]
    items = [name for name in columns if name in sure or _shape(name) in kinds]
    total = np.nansum([columns[name].marks for name in items], axis=0)
    others = {name: each for name, each in columns.items() if name not in items}
    if any(
        TOTAL.fullmatch(fold(name)) and np.allclose(np.nan_to_num(each.marks), total)
        for name, each in others.items()
    ):
        return Verdict(items, [])  # by the file's own sum, nothing else counts
    return Verdict(items, [name for name, each in others.items() if _could_be_item(each, total)])


def is_total(sample: Sample, everything: NDArray[np.float64]) -> bool:
    """Whether it is the sum of the other columns that make up `everything`."""
    marks = np.nan_to_num(sample.marks)
    return bool(sample.variety > LOW_TOP and np.allclose(2 * marks, everything))


def like_items(found: Mapping[str, Sample], others: Mapping[str, Sample]) -> list[str]:
    """Those of the others that might have been meant to count."""
    varied = {name: each for name, each in others.items() if each.variety > 1}
    items, doubtful = judge_columns(varied, found) if varied else ([], [])
    doubtful = [
        name for name in doubtful if not (TOP_WORD.search(fold(name)) or MARK_WORD.fullmatch(fold(name)))
    ]
    return [name for name in varied if name in items or name in doubtful]


def _shape(name: str) -> str:
    """`b3.1`, `b12`, `b7a` and `b8: Ratios` are numbered alike."""
    return re.sub(r"\d+([., ]\d+|\(\w{1,3}\))*([a-z]\b)?(: .*)?", "#", fold(name))


def _holds_answers(sample: Sample) -> bool:
    return sample.holds_marks or sample.holds_options or not sample.variety


def _could_be_item(sample: Sample, total: NDArray[np.float64]) -> bool:
    """Not a constant, a serial number, an age, a measurement or the total."""
    is_known = np.isfinite(sample.marks)
    seen = np.unique(sample.marks[is_known])
    if not sample.holds_marks or len(seen) < 2 or seen[-1] > HIGHEST_TOP:
        return False
    if np.array_equal(seen[:20], np.arange(20) + seen[0]) and len(seen) == is_known.sum():
        return False
    if seen[0] > max(LOW_TOP, 0.7 * seen[-1]) or (seen.round(2) != seen).sum() > 50:
        return False
    if not np.ndim(total) or not total[is_known].std():
        return True
    return bool(abs(np.corrcoef(sample.marks[is_known], total[is_known])[0, 1]) < LIKE_A_TOTAL)
