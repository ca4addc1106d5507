"""What reading and scoring decided, said in the run's findings."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from cdm_engine.findings import Finding, note, reason, warning
from warehouse.readers.layout.reading import Reading
from warehouse.readers.names import fold
from warehouse.readers.scoring.answers import Kind
from warehouse.readers.scoring.blanks import options_of
from warehouse.readers.scoring.scores import Scores
from warehouse.readers.settings import ResponseSettings
from warehouse.readers.tables.qmatrix import read_qmatrix

if TYPE_CHECKING:
    from tasks.study import Study

WEIGHT_HEADINGS = ("weight", "wgt", "权重")
SCORES = {"wrong": reason("answers.as_wrong"), "missing": reason("answers.as_missing")}
KINDS = {
    "omitted": reason("answers.omitted"),
    "not_reached": reason("answers.not_reached"),
    "double_marked": reason("answers.double_marked"),
    "not_administered": reason("answers.not_administered"),
}


def reading_notes(reading: Reading, settings: ResponseSettings) -> Iterator[Finding]:
    for file, rows in reading.outsiders.items():
        yield note("answers.outsiders", "rows", file=file, n=len(rows), rows=list(map(str, rows)))
    for heading in dict.fromkeys(reading.chosen_ids.values()):
        if heading:
            yield note("answers.ids_from", "ids", column=heading)
        else:
            yield note("answers.no_ids", "ids") if heading is None else note("answers.unnamed_ids", "ids")
    if reading.has_restored_zeros:
        yield note("answers.restored_zeros", "blanks")
    if absentees := reading.attendance.absentees:
        yield note("answers.absentees", "absentees", n=absentees)
    if weightless := reading.attendance.zero_weights:
        yield warning("answers.zero_weights", "weights", n=weightless)
    if settings.sitting:
        yield note("answers.sitting", "sittings", sitting=settings.sitting)
    if reading.like_items:
        yield note("answers.like_items", "items", columns=reading.like_items)
    if unread := [name for name in reading.unused if name not in reading.like_items]:
        yield note("answers.unread", "columns", columns=unread)
    weights = [name for name in reading.unused if any(word in fold(name) for word in WEIGHT_HEADINGS)]
    if weights and not settings.weight:
        yield warning("settings.unweighted", "weights", column=weights[0])
    if not settings.encoding:
        yield from _encodings(reading.encodings, "encoding")


def scoring_notes(scores: Scores, in_qmatrix: Sequence[str] | None) -> Iterator[Finding]:
    if scores.paper.is_inferred:
        yield note("answers.items_taken", "items", n=len(scores.paper.items), items=scores.paper.items)
    if in_qmatrix and (others := [item for item in scores.items if item not in in_qmatrix]):
        yield note("answers.only_in_total", "items", items=others)
    if any(scores.marked[item].marks != [0, 1] for item in scores.items):
        yield note("answers.marks", "marks", total=round(_most_marks(scores), 6))
    for each in scores.paper.settings.electives:
        items = [item for option in options_of(each, scores.paper) for item in option]
        yield note("answers.electives", "blanks", items=items, n=each.choose)
    yield _blanks(scores)
    for name, kind in KINDS.items():
        if count := scores.count(Kind[name.upper()]):
            score = SCORES["wrong" if name in scores.paper.settings.count_as_wrong else "missing"]
            yield note("answers.codes", "blanks", kind=kind, score=score, n=count)
    if scores.paper.annulled:
        yield note("answers.annulled", "annulled", items=sorted(scores.paper.annulled))


def qmatrix_notes(study: "Study") -> Iterator[Finding]:
    if study.qmatrix:
        sheet = read_qmatrix(study.qmatrix, study.responses.tables_encoding)
        if sheet.ignored:
            yield warning("qmatrix.remarks", "Q-matrix", columns=sheet.ignored)
        if sheet.table.encoding and not study.responses.tables_encoding:
            yield from _encodings({study.qmatrix.name: sheet.table.encoding}, "tables_encoding")


def _most_marks(scores: Scores) -> float:
    tops = {item: scores.marked[item].top for item in scores.items}
    unchosen = 0.0
    for each in scores.paper.settings.electives:
        worth = sorted(sum(tops.get(item, 0) for item in option) for option in options_of(each, scores.paper))
        unchosen += sum(worth[: -each.choose])
    return sum(tops.values()) - unchosen


def _blanks(scores: Scores) -> Finding:
    count, has_booklets = scores.count(Kind.BLANK), scores.design.has_booklets
    design = reason("answers.booklet_design") if has_booklets else reason("answers.single_form")
    why = design if scores.paper.settings.blank == "auto" else reason("answers.as_set")
    said = note("answers.blanks", "blanks", score=SCORES[scores.blanks_are], why=why, n=count)
    knows_booklets = scores.answers.students["booklet_sat"].count() > 0
    if count and has_booklets and scores.blanks_are == "wrong" and not knows_booklets:
        return warning("answers.blanks_in_booklets", "blanks", blanks=said)
    return said


def _encodings(detected: Mapping[str, str], setting: str) -> Iterator[Finding]:
    """Unicode is recognised for certain. The older encodings can be mistaken for each other."""
    guesses = [
        reason("answers.read_as", file=file, encoding=encoding)
        for file, encoding in detected.items()
        if not encoding.startswith("utf")
    ]
    if guesses:
        yield note("answers.encoding", "encoding", files=guesses, setting=setting)
