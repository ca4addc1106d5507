"""Reads every student's page of growth, together with what each sitting told them."""

import re
from collections import Counter
from zipfile import ZipFile

import numpy as np

from tasks.reports.contents.growth import GrowthResults
from tasks.reports.pages.growth import write_growth_reports
from tests.reports.papers import text

BANDS = {
    "mastery": ("Mastered", 1),
    "partial": ("Not clear yet", 0),
    "non-mastery": ("Not yet mastered", -1),
    "undetermined": ("Cannot be determined", None),
    "not_tested": ("Not tested", None),
    None: ("Did not sit", None),
}
SAYS = {  # of the earlier sitting, and of the later
    "Newly gained": (-1, 1),
    "Held both times": (1, 1),
    "Held before, and worth revising": (1, -1),
    "Still to learn": (-1, -1),
    "Held now; not sure whether it is new": (0, 1),
    "To learn now; not sure whether it was held before": (0, -1),
    "Not clear what changed": (0, 0),
    "These answers cannot tell what changed": None,
    "Not tested both times": None,
}
SITTING = r"(?:sitting )?(\S+)"
OPEN = "leave it open whether your ability changed"
TOLD = """
    select student_id, sitting, attribute, band, probability
    from student_mastery as own join growth_sittings on own.run_id = sat_run_id
"""


def skill_rows(page):
    for earlier, later, table in re.findall(
        rf"Your skills, from {SITTING} to {SITTING}</h2>(.*?)</table>", page, re.S
    ):
        for row in re.findall(r"<tr.*?</tr>", table, re.S)[1:]:
            *cells, last = re.findall(r"<t[hd][^>]*>(.*?)</t[hd]>", row, re.S)
            yield earlier, later, *cells, re.search("<b>(.*?)</b>", last)[1], text(last)


def read_every_page(board, exam, folder):
    """Holds each page to the views of its sittings. Counts what the pages say."""
    write_growth_reports(GrowthResults.of(board.warehouse, exam), "student", [], {}, folder)
    told, seen = {row[:3]: row[3:] for row in board.sql(TOLD).rows()}, Counter()
    changes = board.sql(
        "select student_id, from_sitting, to_sitting, change_low, change_high from student_ability_growth"
    )
    intervals = {row[:3]: row[3:] for row in changes.rows()}
    with ZipFile(folder / "students.zip") as bundle:
        pages = {name.removesuffix(".html"): bundle.read(name).decode() for name in bundle.namelist()}
    for student, page in pages.items():
        seen["pages"] += 1
        for earlier, later, skill, *shown, verdict, whole in skill_rows(page):
            (before, _), (after, chance) = (
                told.get((student, t, skill), (None, None)) for t in (earlier, later)
            )
            assert shown == [BANDS[before][0], BANDS[after][0]]
            seen[verdict] += 1
            sides = BANDS[before][1], BANDS[after][1]
            assert (SAYS[verdict] is None) == (None in sides)
            if says := SAYS[verdict]:
                assert -1 not in np.multiply(says, sides)
                assert ("together settle it" in whole) == any(
                    a and not b for a, b in zip(says, sides, strict=True)
                )
                assert ("Your report stands" in whole) == bool(sides[1] and not says[1])
                if says[1] and sides[0] and not says[0]:
                    assert "Your earlier report stands" in whole or "together settle it" in whole
                assert says[1] or 0.05 < chance < 0.95
        for earlier, later, claim in re.findall(
            rf"From {SITTING} to {SITTING}, your answers (?:show )?([^.]+)\.", page
        ):
            low, high = intervals.pop((student, earlier, later))
            assert claim == ("a clear rise" if low > 0 else "a clear fall" if high < 0 else OPEN)
            seen[claim] += 1
    assert not intervals
    return seen
