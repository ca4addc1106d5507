"""Which column holds the students' ids, when the study file does not say."""

import re
from collections.abc import Mapping

import numpy as np

from warehouse.errors import Refusal
from warehouse.readers.grids import Grid
from warehouse.readers.names import listing, tidy
from warehouse.readers.samples import Sample

PEOPLE = ("student", "candidate", "examinee", "pupil", "person")
ID_HEADINGS = (
    *(
        who + gap + what
        for who in PEOPLE
        for what in ("id", "number", "no", "no.", "code")
        for gap in (" ", "")
    ),
    *("准考证号", "考号", "学号", "考生号", "学生编号", "idstud", "id", *PEOPLE),
)
IDENTIFIER = re.compile(r"\d{5,}|\S+@\S+|(?=.*\d)(?=.*[^\W\d])[\w-]+")
MOST = 0.9  # of the cells; the others may be in rows that are not students


def find_ids(grid: Grid, spare: Mapping[int, Sample], is_row_per_student: bool) -> int | None:
    """A usual heading, unless it is a bare `id` over serial numbers. None if no column could hold ids."""
    headed = grid.find(*ID_HEADINGS)
    if headed is not None and not (
        headed == grid.find("id") and headed in spare and _is_serial(spare[headed])
    ):
        return headed
    possible = {place: each for place, each in spare.items() if _could_be_ids(each) or not is_row_per_student}
    coded = [place for place, each in possible.items() if _are_identifiers(each) and not _is_serial(each)]
    if len(coded) == 1:
        return coded[0]
    if headed is not None:
        return headed
    if list(possible) in ([0], [0, 1]) and (len(possible) == 1 or not grid.header[0]):
        return max(possible)
    if possible or not is_row_per_student:
        raise Refusal(
            f"No column of {grid.name} is known to hold the students' ids. Set `id` in the study file: "
            'to the column\'s name or, if there is none, to "row".',
            details=f"Besides the items, {grid.name} has: {listing(grid.header[place] for place in spare)}",
        )
    return None


def _is_serial(sample: Sample) -> bool:
    """Row numbers, which rise evenly through an evenly spaced sample."""
    numbers = [int(text) for text in map(tidy, sample.cells.to_pylist()) if re.fullmatch(r"0|[1-9]\d*", text)]
    if len(numbers) < max(3, MOST * len(sample.filled)) or numbers[0] > 1:
        return False
    steps = np.diff(numbers)
    return bool((steps == steps[0]).mean() >= MOST and steps[0] > 0)


def _could_be_ids(sample: Sample) -> bool:
    """Even if they repeat, as over several sittings. A total, with its commoner middle values, could not."""
    if sample.variety == len(sample.filled) > 0:
        return True
    is_score = sample.holds_marks and len(set(np.unique_counts(sample.filled).counts)) > 3
    return sample.variety > max(5, len(sample.filled) / 6) and not is_score


def _are_identifiers(sample: Sample) -> bool:
    cells = [*filter(None, map(tidy, sample.cells.to_pylist()))]
    is_each_own = sample.variety >= MOST * len(cells) > 0
    return is_each_own and sum(bool(IDENTIFIER.fullmatch(cell)) for cell in cells) >= MOST * len(cells)
