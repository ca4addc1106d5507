"""Writes the reports of a class that a teacher has scored."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from tasks.reports.contents.remarks import for_students, for_teacher
from tasks.reports.contents.results import Results
from tasks.reports.contents.roster import roster, students
from tasks.reports.pages.bundles import file_stems
from tasks.reports.pages.classes import ClassPages, Classroom
from tasks.reports.pages.students import StudentPages, bound
from tasks.runtime.stored import StoredRun, Tables
from warehouse.destinations import filling
from warehouse.folders import Scratch
from warehouse.readers.layout.class_lists import ClassList
from warehouse.snapshot import RunEntry


def write_classroom(
    released: StoredRun, entry: RunEntry, scripts: Scratch, out: Path, class_list: ClassList | None = None
) -> int:
    """Writes class.html, a page for each student under students/, and students.html with all of those.

    Gives the number of students.
    """
    results = Results.worded(entry, Tables(scripts.over(released.folder)), released.manifest.settings)
    scored, pages = {each.student_id: each for each in students(roster(results))}, StudentPages(results)
    class_list = class_list or ClassList({own: own for own in scored}, [])
    members = [scored[own]._replace(name=name) for own, name in class_list.names.items()]
    files = [
        f"students/{stem}.html" for stem in file_stems([tuple(own.split(" ")) for own in class_list.names])
    ]
    remarks = for_students(class_list, results.words)
    classroom = Classroom(
        list(for_teacher(class_list, results.words)),
        remarks.keys(),
        dict(zip(class_list.names, map(quote, files), strict=True)),
    )

    def written(folder: Path) -> Iterator[str]:
        for student, file in zip(members, files, strict=True):
            page = pages.page(student, remarks.get(student.student_id, ()))
            (folder / file).write_text(page, "utf-8")
            yield page

    with filling(out) as draft, (draft / "students.html").open("w", encoding="utf-8") as together:
        (draft / "class.html").write_text(ClassPages(results).page({}, members, classroom), "utf-8")
        (draft / "students").mkdir()
        together.writelines(bound(written(draft)))
    return len(members)
