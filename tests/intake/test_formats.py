"""Any file becomes a flat table of text, as the user saw it."""

import bz2
import errno
import gzip
import io
import uuid
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest
import xlsxwriter

from tests.intake.papers import ITEMS, KEY, as_text, letters, rows, scores, with_column
from warehouse.errors import Refusal
from warehouse.readers.faults import Faults
from warehouse.readers.formats import sources, workbooks
from warehouse.readers.formats.opening import check_settings, open_grids
from warehouse.readers.settings import FileFormat

RIGHT = scores(30)
HEADER, *BODY = TABLE = rows(RIGHT)
HEADINGS = ["student id", "score", "answer"]
with_or_without_items = pytest.mark.parametrize("items", [ITEMS, []], ids=["items known", "items unknown"])


def grids(path, items=ITEMS, **settings):
    return list(open_grids(path, FileFormat(**settings), [*items, *HEADINGS], Faults()))


def cells(grid):
    """The header and the rows."""
    body = [
        row for batch in grid.batches for row in zip(*(c.to_pylist() for c in batch.columns), strict=True)
    ]
    return [list(row) for row in (grid.header, *body)]


def table(path, items=ITEMS, **settings):
    (grid,) = grids(path, items, **settings)
    return cells(grid)


@pytest.fixture
def workbook(tmp_path):
    """`then` may change the last sheet."""

    def write(*tables, merged=(), then=lambda book, sheet: None, **named):
        with xlsxwriter.Workbook(path := tmp_path / "responses.xlsx") as book:
            for name, content in [*((None, each) for each in tables), *named.items()]:
                sheet = book.add_worksheet(name)
                for span in merged:
                    sheet.merge_range(*span, "")
                for number, row in enumerate(content):
                    sheet.write_row(number, 0, [int(cell) if cell in ("0", "1") else cell for cell in row])
            then(book, sheet)
        return path

    return write


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, each in files.items():
            archive.writestr(name, each)
    return content.getvalue()


def rewritten(path, change):
    with zipfile.ZipFile(path) as book:
        files = {name: book.read(name) for name in book.namelist()}
    path.write_bytes(zipped({n: change(xml) if "sheets/" in n else xml for n, xml in files.items()}))
    return path


@with_or_without_items
@pytest.mark.parametrize("form", ["merged", "unmerged", "csv"])
def test_items_under_a_spanning_heading_keep_their_names(workbook, save, items, form):
    title, upper = ["Reading", *[""] * 21], ["No", "student_id", "Part one", *[""] * 19]
    numbered = [[str(n), *row] for n, row in enumerate(BODY, 1)]
    content = [title, upper, ["", "", *ITEMS], *numbered]
    merged = [(0, 0, 0, 21), (1, 0, 2, 0), (1, 1, 2, 1), (1, 2, 1, 21)] if form == "merged" else []
    path = save("r.csv", content) if form == "csv" else workbook(content, merged=merged)
    assert table(path, items) == [["No", *HEADER], *numbered]


@with_or_without_items
@pytest.mark.parametrize("id_row", [0, 1])
@pytest.mark.parametrize("is_merged", [True, False])
def test_an_item_that_spans_an_answer_and_a_mark_names_both(workbook, save, items, id_row, is_merged):
    header = [["", *(cell for item in ITEMS for cell in (item, ""))], ["", *["Answer", "Score"] * 20]]
    header[id_row][0] = "student_id"
    pairs = np.stack([letters(RIGHT), RIGHT.astype(str)], axis=2).reshape(30, 40).tolist()
    body = [[row[0], *each] for row, each in zip(BODY, pairs, strict=True)]
    merged = [(0, column, 0, column + 1) for column in range(1, 41, 2)]
    (grid,) = grids(
        workbook(header + body, merged=merged) if is_merged else save("r.csv", header + body), items
    )
    assert cells(grid) == [["student_id", *np.repeat(ITEMS, 2)], *body]
    assert grid.subheadings == ("", *["Answer", "Score"] * 20)


def test_headings_are_joined_where_that_is_the_items_name(save):
    content = [["student_id", "Q1", "", "Q2", ""], ["", "a", "b", "a", "b"], *(row[:5] for row in BODY)]
    items = ["Q1a", "Q1b", "Q2 a", "Q2 b"]
    assert table(save("r.csv", content), items) == [["student_id", *items], *content[2:]]


@with_or_without_items
def test_further_header_rows_are_not_students_even_in_joined_files(save, items):
    header = [
        HEADER,
        ["Your number", *(f"What is {n}?" for n in range(20))],
        [f'{{"id":"{h}"}}' for h in HEADER],
    ]
    assert table(save("r.csv", [*header, *BODY[:9], *header, *BODY[9:]]), items) == TABLE


@pytest.mark.parametrize(
    "first",
    [
        ["00099", *["absent"] * 20],
        ["Ann Lee", *["absent"] * 20],
        ["00099", *["ill", "late"] * 10],
        ["", *KEY],
        ["Maximum", *["2"] * 20],
    ],
)
def test_an_unusual_first_row_is_not_taken_for_the_header(save, first):
    assert table(save("r.csv", [HEADER, first, *BODY])) == [HEADER, first, *BODY]


def test_row_names_from_r_are_an_unnamed_column(save):
    assert table(save("r.csv", [ITEMS, *BODY])) == [["", *ITEMS], *BODY]


def test_a_header_that_lacks_its_last_name_is_not_shifted(save):
    faults = Faults()
    path = save("r.csv", [HEADER, *([*row, "7"] for row in BODY)])
    (grid,) = open_grids(path, FileFormat(), ITEMS, faults)
    assert cells(grid)[0][:21] == HEADER
    assert faults.counts["ragged_rows"] == 30


def test_a_merged_cell_fills_its_range(workbook):
    path = workbook(
        with_column(TABLE, "school", ["North", *[""] * 19, "South", *[""] * 9]),
        merged=[(1, 21, 20, 21), (21, 21, 30, 21)],
    )
    assert table(path) == with_column(TABLE, "school", ["North"] * 20 + ["South"] * 10)


@with_or_without_items
def test_a_sheet_per_class_is_one_cohort_and_other_sheets_are_named(workbook, items):
    names = [["student_id", "name"], *([row[0], "Li"] for row in BODY)]
    path = workbook(Names=names, Key=[ITEMS, KEY], A=TABLE[:21], B=[["Class B"], HEADER, *BODY[20:]])
    first, second = grids(path, items)
    assert (first.sheet, second.name, first.unread_sheets) == (
        "A",
        "responses.xlsx, sheet B",
        ("Names", "Key"),
    )
    assert cells(first) + cells(second)[1:] == TABLE
    assert table(path, sheet="a") == TABLE[:21]


def test_a_sheet_with_the_items_and_no_students_is_asked_about(workbook):
    statistics = [["Statistic", *ITEMS], *([name, *["0.5"] * 20] for name in ("mean", "sd", "min", "max"))]
    with pytest.raises(Refusal, match="the sheet Statistics has the items"):
        grids(workbook(TABLE, Statistics=statistics))
    assert table(workbook(TABLE, Statistics=statistics, then=lambda _, sheet: sheet.hide())) == TABLE


def test_numbers_are_read_as_excel_shows_them(workbook):
    def write(book, sheet):
        sheet.write(1, 0, 7, book.add_format({"num_format": "00000"}))
        sheet.write_column(2, 0, [110105200601011234, 202400000000001, 0.1 + 0.2])

    ids = [row[0] for row in table(workbook(TABLE, then=write))[1:5]]
    assert ids == ["00007", "1.10105200601011e+17", "202400000000001", "0.3"]


@pytest.mark.parametrize(("value", "count"), [("", 2), (0, 2), (1, 0)])
@pytest.mark.parametrize("chunk_bytes", [50, 2**22])
def test_a_formula_with_no_value_is_a_fault_where_it_is_used(
    workbook, monkeypatch, value, count, chunk_bytes
):
    def write(_, sheet):
        for row, column in [(3, 2), (4, 2), (5, 7)]:
            sheet.write_formula(row, column, "=1+0", value=value)

    monkeypatch.setattr(workbooks, "CHUNK_BYTES", chunk_bytes)
    faults = Faults()
    grids(workbook(TABLE, then=write))[0].for_columns(faults, range(5))
    assert [(fault.row, fault.column) for fault in faults.listed] == [(4, "item02"), (5, "item02")][:count]


def test_a_formula_whose_result_is_empty_is_a_blank(workbook):
    path = workbook(TABLE, then=lambda _, sheet: sheet.write_formula(1, 1, '=""', value=""))
    (grid,) = grids(rewritten(path, lambda xml: xml.replace(b'r="B2"', b'r="B2" t="str"')))
    assert (grid.uncalculated, cells(grid)[1][1]) == ({}, "")


def test_a_stray_far_cell_is_named_before_it_exhausts_memory(workbook):
    path = workbook(TABLE, then=lambda _, sheet: sheet.write("XFD1048576", " x"))
    with pytest.raises(Refusal, match="row 1,048,576 and column 16,384"):
        grids(rewritten(path, lambda xml: xml.replace(b"A1:XFD1048576", b"A1")))


def test_far_cells_that_are_only_formatted_change_nothing(workbook):
    path = workbook(
        TABLE, then=lambda book, sheet: sheet.write_blank("XFD1048576", "", book.add_format({"bold": 1}))
    )
    assert table(path) == TABLE


def open_document(body):
    spaces = " ".join(
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text")
    )
    content = (
        f"<office:document-content {spaces}><office:body><office:spreadsheet>"
        f'<table:table table:name="A">{body}</table:table>'
        "</office:spreadsheet></office:body></office:document-content>"
    )
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return zipped({"mimetype": kind, "META-INF/manifest.xml": "<manifest/>", "content.xml": content})


def test_opendocument_has_merged_cells_and_stray_ones_too(save):
    cell = '<table:table-cell office:value-type="string" {}><text:p>{}</text:p></table:table-cell>'.format
    row = "<table:table-row>{}{}</table:table-row>".format
    body = row(cell("", "student_id"), cell("", "school"))
    body += row(cell("", "s1"), cell('table:number-rows-spanned="2"', "North"))
    body += row(cell("", "s2"), "<table:covered-table-cell/>")
    assert table(save("r.ods", open_document(body)))[1:] == [["s1", "North"], ["s2", "North"]]
    body += '<table:table-row table:number-rows-repeated="999996"><table:table-cell/></table:table-row>'
    body += row('<table:table-cell table:number-columns-repeated="999"/>', cell("", "x"))
    with pytest.raises(Refusal, match="row 1,000,000 and column 1,000"):
        grids(save("r.ods", open_document(body)))


def test_a_web_page_or_text_under_a_workbooks_name_is_read(save):
    header = '<tr><th rowspan=2>student_id<th colspan="20">Part&nbsp;1<tr><th>' + "<th>".join(ITEMS)
    body = "".join("<tr>" + "".join(f"<td>\n<b>{cell}</b></td>" for cell in row) + "</tr>" for row in BODY)
    assert (
        table(save("r.xls", f"\ufeff <html><table><td>Title</table><table>{header}{body}</table>")) == TABLE
    )
    assert table(save("r.xls", as_text(TABLE, delimiter="\t").encode("utf-16"))) == TABLE
    with pytest.raises(Refusal, match="Excel 2003's XML"):
        grids(save("r.xls", '<?xml version="1.0"?><Workbook><Table/></Workbook>'))


def test_compressed_files_are_read(save, workbook):
    text = as_text(TABLE).encode()
    assert table(save("r.csv.gz", gzip.compress(text))) == table(save("r.bz2", bz2.compress(text))) == TABLE
    files = {
        "a/r.csv": text,
        "b.xlsx": workbook(TABLE).read_bytes(),
        "__MACOSX/._r.csv": b"\0",
        "notes.pdf": b"",
    }
    found = grids(save("r.zip", zipped(files)))
    assert [(grid.name, cells(grid)) for grid in found] == [("r.zip/a/r.csv", TABLE), ("r.zip/b.xlsx", TABLE)]


@pytest.mark.parametrize("name", ["r.gz", "r.zip"])
def test_an_archive_that_is_cut_short_or_unpacks_past_the_limit_is_refused(save, monkeypatch, name):
    text = as_text(TABLE).encode()
    packed = gzip.compress(text) if name == "r.gz" else zipped({"r.csv": text})
    with pytest.raises(Refusal, match="damaged"):
        grids(save(name, packed[:-30]))
    monkeypatch.setattr(sources, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(Refusal, match="unpacks to more than the limit"):
        grids(save(name, packed))


def test_parquet_of_unusual_types_is_read_as_it_would_be_written(tmp_path):
    one = uuid.uuid4()
    columns = {
        "uuid": pa.array([one.bytes, None], pa.uuid()),
        "whole": pa.array([Decimal(1000), Decimal(0)], pa.decimal128(38, 10)),
        "part": pa.array([Decimal("2.50"), Decimal("-0.05")]),
        "bytes": pa.array([b"s1", b"\xff\xd8"]),
        "single": pa.array([0.83, 12345678], pa.float32()),
    }
    pyarrow.parquet.write_table(pa.table(columns), path := tmp_path / "r.parquet")
    assert table(path)[1:] == [
        [str(one), "1000", "2.5", "s1", "0.83"],
        ["", "0", "-0.05", "ffd8", "12345678"],
    ]


def test_spss_labels_and_missing_codes_apply_where_they_are_asked_for(tmp_path):
    frame = pd.DataFrame({"q": [1, 9, 0], "sex": [1, 2, 9], "w": [1.5, 999, 2]})
    labels = {"q": {1: "right", 9: "Omitted"}, "sex": {1: "girl", 2: "boy", 9: "none"}}
    missing = {"q": [9], "sex": [9], "w": [{"lo": 900, "hi": 1000}]}
    pyreadstat.write_sav(
        frame, path := tmp_path / "r.sav", variable_value_labels=labels, missing_ranges=missing
    )
    (grid,) = grids(path)
    assert grid.missing[0] == {"9": "Omitted"}
    shown = cells(grid.for_columns(Faults(), range(3), labelled=[1], blanked=[1, 2]))
    assert shown[1:] == [["1", "girl", "1.5"], ["9", "boy", ""], ["0", "", "2"]]


def test_stata_and_sas_are_read(tmp_path):
    frame = pd.DataFrame({"id": ["007", "008", "009"], "q": [1, "a", None]})
    labels, missing = {"q": {"a": "Not reached"}}, {"q": ["a"]}
    pyreadstat.write_dta(frame, tmp_path / "r.dta", variable_value_labels=labels, missing_user_values=missing)
    (grid,) = grids(tmp_path / "r.dta")
    assert (cells(grid)[1:], grid.missing) == (
        [["007", "1"], ["008", ".a"], ["009", ""]],
        {1: {".a": "Not reached"}},
    )
    pyreadstat.write_xport(frame.assign(q=[1, 0, 2.5]), tmp_path / "r.xpt")
    assert table(tmp_path / "r.xpt") == [["id", "q"], ["007", "1"], ["008", "0"], ["009", "2.5"]]


@pytest.mark.parametrize(
    ("name", "settings", "told"),
    [
        ("r.csv", {"sheet": "A"}, "`sheet` applies only to workbooks"),
        ("r.parquet", {"delimiter": ";", "encoding": "utf-8"}, "`encoding` applies.*`delimiter` applies"),
        ("r.sav", {"fixed_width": {"id": (1, 2)}}, "`fixed_width` applies only to text"),
        ("r.csv", {"skip_rows": 2}, "`skip_rows` applies only with"),
    ],
)
def test_a_setting_that_cannot_apply_is_an_error(save, name, settings, told):
    with pytest.raises(Refusal, match=told):
        check_settings([save(name, "a,b")], FileFormat(**settings))


def test_a_setting_need_apply_to_only_one_file_of_a_folder(save, workbook):
    files, form = [workbook(TABLE), save("r.csv", TABLE)], FileFormat(sheet="Sheet1", delimiter=",")
    check_settings(files, form)
    with pytest.raises(Refusal, match="`delimiter`"):
        check_settings(files[:1], form)


@pytest.mark.parametrize("name", ["r.csv", "r.xlsx", "r.sav", "r.dta", "r.zip", "r.gz"])
def test_a_fault_of_the_storage_is_not_called_damage(save, monkeypatch, name):
    class Stale(io.BytesIO):
        def read(self, *_):
            raise OSError(errno.ESTALE, "Stale file handle")

    path = save(name, "a,b")
    monkeypatch.setattr(Path, "open", lambda *_, **__: Stale())
    with pytest.raises(OSError, match="Stale"):
        grids(path)


@pytest.mark.parametrize(
    ("last", "is_note"), [("Exported 3 May,by Li", True), ("000", False), ("00031,1", False)]
)
def test_a_note_under_the_table_is_a_row_and_a_row_cut_short_is_a_fault(save, last, is_note):
    faults = Faults()
    (grid,) = open_grids(save("r.csv", as_text(TABLE) + last), FileFormat(), ITEMS, faults)
    assert (len(cells(grid)), len(faults.listed)) == ((32, 0) if is_note else (31, 1))
