"""What a teacher is told to check in their class list, in the terminal and on the pages."""

from collections.abc import Iterator, Sequence

from tasks.wording.sentences import Words, marks
from warehouse.readers.faults import LONGEST_VALUE
from warehouse.readers.layout.class_lists import ClassList, Remark

MOST_NAMED = 8  # questions or students in a sentence, for readability
ON_THE_SCORE = ("empty_wrong", "empty_missing")  # these are repeated on the student's own page


def for_teacher(class_list: ClassList, t: Words) -> Iterator[str]:
    """Words each remark on the class list."""
    for remark in class_list.remarks:
        names = [row.name or t("list.row", row=row.row) for row in remark.rows]
        yield t.sentences(
            _worded(remark, t, "list", names if remark.kind == "absent" else _few(names, t)),
            t("list.more_cells", columns=_few(remark.columns[1:], t))
            if remark.value and remark.columns[1:]
            else None,
        )


def for_students(class_list: ClassList, t: Words) -> dict[str | None, tuple[str, ...]]:
    """The remarks for each student's own page, by id."""
    own = (remark for remark in class_list.remarks if remark.kind in ON_THE_SCORE)
    return {remark.rows[0].student_id: (_worded(remark, t, "student"),) for remark in own}


def _worded(remark: Remark, t: Words, reader: str, names: str | list[str] = "") -> str:
    with t.numerals():
        low, high = map(marks, remark.scale)
    return t(
        f"{reader}.{remark.kind}",
        names=names if isinstance(names, str) else t.listing(names),
        n=len(remark.columns),
        columns=_few(remark.columns[: 1 if remark.value else None], t),
        value=remark.value[:LONGEST_VALUE],
        low=low,
        high=high,
    )


def _few(names: Sequence[str], t: Words) -> str:
    first, rest = t.listing(names[:MOST_NAMED]), len(names) - MOST_NAMED
    return t("page.more", names=first, n=rest) if rest > 0 else first
