"""What the reader decided, said in the run's findings."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from cdm_engine.findings import Finding, Severity
from warehouse.readers.cohorts import Cohort
from warehouse.readers.marks import BLANK, MARKS
from warehouse.readers.names import fold, listing
from warehouse.readers.qmatrix import read_qmatrix
from warehouse.readers.staging import Staging

if TYPE_CHECKING:
    from tasks.study import Study

WEIGHT_HEADINGS = ("weight", "wgt", "权重")


def untyped(severity: Severity, subject: str, message: str) -> Finding:
    return Finding("answers.untyped", severity, subject, {"text": message})


def reading_notes(cohort: Cohort, annulled: Sequence[str]) -> Iterator[Finding]:
    yield _blanks(cohort)
    yield from _codes(cohort)
    if absentees := cohort.attendance.absentees:
        yield untyped("info", "absentees", f"Absentees, who have no answers and are left out: {absentees:,}.")
    if weightless := cohort.attendance.zero_weights:
        yield untyped(
            "warning", "weights", f"Students whose weight is 0, and who are left out: {weightless:,}."
        )
    if sitting := cohort.staging.settings.sitting:
        yield untyped("info", "sittings", f"Of each student's sittings, this one is used: {sitting}.")
    if annulled:
        yield untyped("info", "annulled", f"Annulled and left out: {listing(annulled, 30)}.")
    yield from _files(cohort.staging)


def qmatrix_notes(study: "Study") -> Iterator[Finding]:
    if study.qmatrix:
        sheet = read_qmatrix(study.qmatrix, study.responses.tables_encoding)
        if sheet.ignored:
            message = f"These columns of the Q-matrix are taken for remarks: {listing(sheet.ignored)}."
            yield untyped("warning", "Q-matrix", message)
        if sheet.table.encoding and not study.responses.tables_encoding:
            yield from _encodings({study.qmatrix.name: sheet.table.encoding}, "tables_encoding")


def _blanks(cohort: Cohort) -> Finding:
    count, is_set = int(cohort.counts[BLANK][cohort.is_taken].sum()), cohort.staging.settings.blank != "auto"
    design = "a booklet design" if cohort.design.has_booklets else "a single form"
    reason = "the study file says so" if is_set else f"this is {design}"
    message = f"Blanks count as {cohort.blanks_are}, because {reason}." + (
        f" There are {count:,}." if count else ""
    )
    if count and cohort.design.has_booklets and cohort.blanks_are == "wrong":
        advice = (
            "It looks like a booklet design: unless `booklet` names a column, items not given are among them."
        )
        is_known = cohort.staging.one("select count(booklet) > 0 from sat")
        return (
            untyped("info", "blanks", message)
            if is_known
            else untyped("warning", "blanks", f"{message} {advice}")
        )
    return untyped("info", "blanks", message)


def _codes(cohort: Cohort) -> Iterator[Finding]:
    for kind in ("omitted", "not_reached", "double_marked", "not_administered"):
        if count := int(cohort.counts[MARKS[kind]][cohort.is_taken].sum()):
            score = "wrong" if kind in cohort.staging.settings.count_as_wrong else "missing"
            message = f"{kind.replace('_', ' ').capitalize()} items count as {score}. There are {count:,}."
            yield untyped("info", "blanks", message)


def _files(staging: Staging) -> Iterator[Finding]:
    if staging.unused:
        yield untyped(
            "info", "columns", f"Also in the responses, and not read: {listing(staging.unused, 30)}."
        )
    weights = [name for name in staging.unused if any(word in fold(name) for word in WEIGHT_HEADINGS)]
    if weights and not staging.settings.weight:
        message = f"The results are unweighted. If {weights[0]} holds sampling weights, name it as `weight`."
        yield untyped("warning", "weights", message)
    if not staging.settings.encoding:
        yield from _encodings(staging.encodings, "encoding")


def _encodings(detected: Mapping[str, str], setting: str) -> Iterator[Finding]:
    """Unicode is recognised for certain. The older encodings can be mistaken for each other."""
    if guesses := [f"{name} as {each}" for name, each in detected.items() if not each.startswith("utf")]:
        yield untyped("info", "encoding", f"Read {listing(guesses)}. If names look wrong, set `{setting}`.")
