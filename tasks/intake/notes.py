"""The findings that say how the files were read and scored."""

from collections.abc import Iterator, Mapping, Sequence

from cdm_engine.findings import Finding, note, reason, warning
from tasks.study import Study
from warehouse.readers.layout.account import Layout
from warehouse.readers.names import fold
from warehouse.readers.scoring.answers import Kind
from warehouse.readers.scoring.blanks import options_of
from warehouse.readers.scoring.scores import Scores
from warehouse.readers.settings import ResponseSettings
from warehouse.readers.tables.qmatrix import read_qmatrix

ACCOUNT = "layout"  # its subject among the findings
WEIGHT_HEADINGS = ("weight", "wgt", "权重")
SCORES = {"wrong": reason("answers.as_wrong"), "missing": reason("answers.as_missing")}
KINDS = {
    "omitted": reason("answers.omitted"),
    "not_reached": reason("answers.not_reached"),
    "double_marked": reason("answers.double_marked"),
    "not_administered": reason("answers.not_administered"),
}


def account(layout: Layout, scores: Scores) -> Finding:
    """The finding that accounts for every row of the response files, and for the columns that were used."""
    return note("answers.account", ACCOUNT, parts=[*_rows_account(layout), *_columns_account(layout, scores)])


def _rows_account(layout: Layout) -> Iterator[Finding]:
    yield reason("answers.rows", rows=layout.rows, n=layout.attendance.students)
    if any(each.item_column for each in layout.tables.values()):
        yield reason("answers.rows_joined")
    if layout.absences:
        rows = [
            reason("answers.row_of", file=file, row=row) if len(layout.tables) > 1 else str(row)
            for file, own in layout.first_absences.items()
            for row in own
        ]
        if len(rows) == layout.absences:
            yield reason("answers.absent_rows", n=layout.absences, rows=rows)
        else:
            yield reason("answers.first_absent_rows", n=layout.absences, rows=rows)
    if layout.other_sittings:
        yield reason("answers.other_sittings", n=layout.other_sittings)
    if layout.attendance.zero_weights:
        yield reason("answers.zero_weights", n=layout.attendance.zero_weights)
    for file, own in layout.non_students.items():
        yield reason("answers.outsiders", file=file, n=len(own), rows=list(map(str, own)))
    for file, own in layout.doubtful.items():
        yield reason("answers.doubtful_rows", file=file, rows=list(map(str, own)))
    if layout.unread_files:
        yield reason("answers.unread_files", files=layout.unread_files)


def _columns_account(layout: Layout, scores: Scores) -> Iterator[Finding]:
    for ids in dict.fromkeys(tuple(each.id) for each in layout.tables.values()):
        if any(ids):
            yield reason("answers.ids_from", column=ids)
        else:
            yield reason("answers.unnamed_ids") if ids else reason("answers.no_ids")
    keyed = [item for item in scores.paper.counted if item in scores.paper.keyed]
    if keyed:
        yield reason("answers.keyed_items", n=len(keyed), first=keyed[0], last=keyed[-1])
    if marked := [item for item in scores.paper.counted if item not in scores.paper.keyed]:
        yield reason("answers.marked_items", n=len(marked), first=marked[0], last=marked[-1])


def reading_notes(layout: Layout, settings: ResponseSettings) -> Iterator[Finding]:
    if layout.has_restored_zeros:
        yield note("answers.restored_zeros", "blanks")
    if weightless := layout.attendance.zero_weights:
        yield warning("answers.zero_weights", "weights", n=weightless)
    if settings.sitting:
        yield note("answers.sitting", "sittings", sitting=settings.sitting)
    if layout.like_items:
        yield note("answers.like_items", "items", columns=layout.like_items)
    if unread := [name for name in layout.unused if name not in layout.like_items]:
        yield note("answers.unread", "columns", columns=unread)
    weights = [name for name in layout.unused if any(word in fold(name) for word in WEIGHT_HEADINGS)]
    if weights and not settings.weight:
        yield warning("settings.unweighted", "weights", column=weights[0])
    if not settings.encoding:
        yield from _encodings(
            {file: each.encoding for file, each in layout.tables.items() if each.encoding}, "encoding"
        )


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
    if spellings := [*_spellings(scores)]:
        yield warning("answers.any_case", "letter case", spellings=spellings)
    yield _blanks(scores)
    for name, kind in KINDS.items():
        if count := scores.count(Kind[name.upper()]):
            score = SCORES["wrong" if name in scores.paper.settings.count_as_wrong else "missing"]
            yield note("answers.codes", "blanks", kind=kind, score=score, n=count)
    if scores.paper.annulled:
        yield note("answers.annulled", "annulled", items=sorted(scores.paper.annulled))


def qmatrix_notes(study: Study) -> Iterator[Finding]:
    if study.qmatrix:
        sheet = read_qmatrix(study.qmatrix, study.responses.tables_encoding)
        if sheet.ignored:
            yield warning("qmatrix.remarks", "Q-matrix", columns=sheet.ignored)
        if sheet.table.encoding and not study.responses.tables_encoding:
            yield from _encodings({study.qmatrix.name: sheet.table.encoding}, "tables_encoding")


def _spellings(scores: Scores) -> Iterator[Finding]:
    """Finds the items whose right answers were given in more than one letter case."""
    paper = scores.paper
    for item in (each for each in scores.items if each in paper.keyed and each not in paper.cased):
        keys = {key for booklet in paper.key.booklets for key in paper.keys(booklet, item)}
        right = sorted(text for text in scores.answers.of(item).given() if fold(text) in keys)
        if len({text.casefold() for text in right}) < len(right):
            yield reason("answers.spelt", item=item, answers=right)


def _most_marks(scores: Scores) -> float:
    tops = {item: scores.marked[item].top for item in scores.items}
    unchosen = 0.0
    for each in scores.paper.settings.electives:
        option_totals = sorted(
            sum(tops.get(item, 0) for item in option) for option in options_of(each, scores.paper)
        )
        unchosen += sum(option_totals[: -each.choose])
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
    """Notes each encoding that was guessed.

    Unicode is recognised for certain, but older ones can be confused.
    """
    guesses = [
        reason("answers.read_as", file=file, encoding=encoding)
        for file, encoding in detected.items()
        if not encoding.startswith("utf")
    ]
    if guesses:
        yield note("answers.encoding", "encoding", files=guesses, setting=setting)
