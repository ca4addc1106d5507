"""Reports on a few scripts that were scored with a released calibration, and stored nowhere."""

from pathlib import Path

from tasks.reports.contents.results import Results
from tasks.reports.contents.roster import roster, students
from tasks.reports.pages.bundles import file_stems
from tasks.reports.pages.classes import ClassPages
from tasks.reports.pages.students import StudentPages
from tasks.runtime.stored import StoredRun
from tasks.runtime.tables import Tables
from tasks.study.reports import ReportSettings
from warehouse.destinations import filling
from warehouse.folders import Scratch
from warehouse.snapshot import RunEntry


def write_classroom(released: StoredRun, entry: RunEntry, scripts: Scratch, out: Path) -> int:
    """class.html, and a page for each student under students/. Gives their number."""
    tables = Tables(scripts.over(released.folder))
    results = Results.worded(entry, tables, released.manifest.settings, ReportSettings(**entry.wording))
    members, pages = list(students(roster(results))), StudentPages(results)
    with filling(out) as draft:
        (draft / "class.html").write_text(ClassPages(results).page({}, members), "utf-8")
        (draft / "students").mkdir()
        for stem, student in zip(file_stems([(each.student_id,) for each in members]), members, strict=True):
            (draft / "students" / f"{stem}.html").write_text(pages.page(student), "utf-8")
    return len(members)
