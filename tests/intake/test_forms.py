"""One cohort, saved in many ways, reads back as the same matrix."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import xlsxwriter

from tasks.intake.gate import FILES_READ
from tasks.simulation.cohorts import read_truth
from tests.intake import papers
from tests.intake.papers import ITEMS, KEY, answers, as_text, key_rows, letters, rows, scores
from warehouse.errors import Refusal
from warehouse.readers.formats import text
from warehouse.readers.formats.grids import encode
from warehouse.readers.formats.sources import Source
from warehouse.readers.tables.text_tables import read_table
from warehouse.schema.inputs import PATTERNS, QMATRIX, STUDENTS

RIGHT = scores(40)


def one_row_per_answer(table, rng):
    cells = [[row[0], item, cell] for row in table[1:] for item, cell in zip(ITEMS, row[1:], strict=True)]
    return [["student_id", "item", "score"], *rng.permutation(cells).tolist()]


def roughened(table, rng):
    """With a random half of the things that people do to a table."""
    does = iter(rng.random(9) < 0.5)
    header, body = table[0], rng.permutation(table[1:]).tolist()
    if next(does):
        spelling = rng.choice(["{}.0", "{},0", "{}.00"])
        body = [
            [row[0], *(spelling.format(cell) if cell.isdigit() else cell for cell in row[1:])] for row in body
        ]
    if next(does):
        header, body = [name.upper() for name in header], [[cell.lower() for cell in row] for row in body]
    if next(does):
        header = ["学号", *header[1:]]
    table = [header, *body]
    if next(does):
        table = papers.with_column(
            table, "备注", rng.choice(["", 'said "no"; left, late', "迟到\n早退"], len(body))
        )
    if next(does):
        table = np.array(table)[:, rng.permutation(len(table[0]))].tolist()
    if next(does):
        table = [[f" {cell}\xa0" for cell in row] for row in table]
    if next(does):
        table = [*table[:5], [], [""] * len(table[0]), *table[5:], [" "]]
    if next(does):
        table = [["Reading, year 8"], [], *table]
    return [["", *row] for row in table] if next(does) else table


def saved(table, rng, folder):
    if rng.random() < 0.2:
        with xlsxwriter.Workbook(folder / "responses.xlsx") as book:
            book.add_worksheet("Notes").write(0, 0, "Exported on Monday")
            sheet = book.add_worksheet("Scores")
            for number, row in enumerate(table):
                sheet.write_row(number, 0, [int(cell) if cell in ("0", "1") else cell for cell in row])
        return folder / "responses.xlsx"
    text = as_text(
        table, delimiter=str(rng.choice(list(",;\t|"))), lineterminator=str(rng.choice(["\n", "\r\n"]))
    )
    return text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "gb18030"]))


@pytest.mark.parametrize("seed", range(30))
def test_any_ordinary_file_reads_as_the_clean_one(read, tmp_path, seed):
    rng = np.random.default_rng(seed)
    right, is_keyed = scores(30, seed), seed % 2
    table = rows(letters(right) if is_keyed else right)
    table = one_row_per_answer(table, rng) if seed % 3 == 0 else table
    load = read(saved(roughened(table, rng), rng, tmp_path), key=key_rows() if is_keyed else None)
    assert load.answers == answers(right)
    assert load.run.work.inputs.read(FILES_READ).faults == []


def test_the_order_of_rows_and_columns_changes_no_stored_table(read):
    table = papers.with_column(
        rows(RIGHT // 2 + scores(40)[:1]), "w", np.random.default_rng(0).random(40) + 0.1
    )
    first = read(table, weight="w").run
    second = read([row[::-1] for row in [table[0], *table[:0:-1]]], weight="w").run
    assert all(
        first.folder.read(each).equals(second.folder.read(each)) for each in (STUDENTS, PATTERNS, QMATRIX)
    )


@pytest.mark.parametrize("kind", [pl.Int8, pl.Float64, pl.Boolean, pl.String])
def test_parquet_of_any_type_reads_alike(read, tmp_path, kind):
    frame = (
        pl.DataFrame(RIGHT, ITEMS, orient="row").cast(kind).with_columns(student_id=pl.Series(papers.ids(40)))
    )
    frame.write_parquet(tmp_path / "responses.parquet")
    assert read(tmp_path / "responses.parquet").answers == answers(RIGHT)


def test_spss_keeps_long_numeric_ids_and_its_missing_codes(read, refused, tmp_path):
    cells = RIGHT.astype(float)
    cells[0, :3] = 9, 8, np.nan
    frame = pl.DataFrame(cells, ITEMS, orient="row").with_columns(IDSTUD=pl.int_range(40) + 2024e11)
    path = tmp_path / "responses.sav"
    pyreadstat.write_sav(frame.to_pandas(), path, missing_ranges={"item01": [9], "item02": [8]})
    assert "row 1, item01: '9' is a missing code" in refused(path)
    assert read(path, omitted=[9], missing=[8]).answers["202400000000000"].startswith("0.0")


def test_a_folder_joins_files_of_any_format(read, save):
    table = rows(RIGHT)
    save("year/north.csv", table[:11])
    save("year/south.tsv", as_text([row[::-1] for row in [table[0], *table[11:]]], delimiter="\t"))
    folder = save("year/.DS_Store", b"\0\1").parent
    assert read(folder).answers == answers(RIGHT)


def test_a_folder_names_a_file_that_it_cannot_read(refused, save):
    save("year/north.csv", rows(RIGHT))
    assert "south.zip" in refused(save("year/south.zip", b"PK").parent)


def test_files_joined_end_to_end_lose_their_repeated_header(passed):
    table = rows(RIGHT)
    assert passed([*table[:20], table[0], *table[20:]]).answers == answers(RIGHT)


def scanner_file(strings):
    lines = zip(papers.ids(len(strings)), strings, strict=True)
    return "Batch 7\n" + "".join(f"{student} {string}\n" for student, string in lines)


SCANNER = {"fixed_width": {"student_id": [1, 5], "answers": [7, 26]}, "skip_rows": 1}


@pytest.mark.parametrize("trim", [str, str.rstrip])
def test_a_scanner_file_keeps_blanks_in_their_places(passed, trim):
    cells, right = letters(RIGHT), RIGHT.copy()
    cells[0, 0], cells[1, -1], cells[2, 5], right[[0, 1, 2], [0, -1, 5]] = " ", " ", "*", 0
    text = scanner_file([trim("".join(row)) for row in cells])
    assert passed(text, key=key_rows(), **SCANNER).answers == answers(right)


def test_a_scanner_file_that_stops_short_is_refused(refused):
    text = scanner_file(["".join(row) for row in letters(RIGHT)])[:-6]
    assert "responses.csv, row 41: the row has fewer than the 26" in refused(text, key=key_rows(), **SCANNER)


def test_each_booklet_has_its_own_order_and_key(passed):
    orders = {"blue": np.arange(20), "pink": np.random.default_rng(1).permutation(20)}
    swap = {"blue": {}, "pink": str.maketrans("ABCD", "BCDA")}
    key = [
        [b, place + 1, ITEMS[j], KEY[j].translate(swap[b])]
        for b in orders
        for place, j in enumerate(orders[b])
    ]
    table = [
        [student, booklet.upper(), "".join(row[orders[booklet]]).translate(swap[booklet])]
        for student, booklet, row in zip(papers.ids(40), [*orders] * 20, letters(RIGHT), strict=True)
    ]
    load = passed(
        [["id", "booklet", "answers"], *table], key=[["booklet", "position", "item", "key"], *key[::-1]]
    )
    assert load.answers == answers(RIGHT)
    assert "Blanks count as wrong" in load.said("info")


def test_a_string_of_the_wrong_length_or_an_unknown_booklet_is_refused(refused):
    table = [[i, "1", "".join(row)] for i, row in zip(papers.ids(40), letters(RIGHT), strict=True)]
    table[3][2], table[4][2], table[5][1] = table[3][2][1:], table[4][2] + "A", "2"
    key = papers.with_column(key_rows(), "booklet", [1] * 20)
    told = refused([["id", "booklet", "answers"], *table], key=key)
    assert "row 5, answers" in told
    assert "row 6, answers" in told
    assert "row 7, booklet: '2' is not a booklet in the key" in told


def test_a_string_of_scores_takes_its_order_from_a_list_of_items(read, refused):
    table = [["id", "answers"], *([student, string[::-1]] for student, string in answers(RIGHT).items())]
    assert "the order of the items is needed" in refused(table)
    assert read(table, key=[["item"], *([item] for item in ITEMS[::-1])]).answers == answers(RIGHT)


def test_an_answer_given_twice_in_a_long_file_is_refused(refused):
    table = one_row_per_answer(rows(RIGHT), np.random.default_rng(0))
    table[9][2] = "7"
    told = refused([*table, table[4]])
    assert f"row 802, {table[4][1]}: the student's answer is also in row 5" in told
    assert f"row 10, {table[9][1]}: '7' looks like a code or a typing error among this item's marks" in told


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.sav", "a.csv"])
@pytest.mark.parametrize("content", [b"", bytes(range(256)) * 9])
def test_an_empty_or_damaged_file_is_named(refused, save, name, content):
    assert name in refused(save(name, content))


def test_the_encoding_is_found_though_only_the_last_row_shows_it(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    (file := tmp_path / "r.csv").write_bytes(("1,a\n" * 50 + "2,北京市第一中学\n").encode("gb18030"))
    assert text.detect_encoding(Source(file, ".csv")) == "gb18030"


def test_a_named_encoding_is_obeyed(read, refused):
    text = as_text(papers.with_column(rows(RIGHT), "學校", ["臺北"] * 40)).encode("big5")
    assert set(read(text, encoding="big5", groups=["學校"]).run.folder.read(STUDENTS)["學校"]) == {"臺北"}
    assert "encoding" in refused(text, encoding="utf-8")


@pytest.mark.parametrize("school", ["Gië Lädé-Tuçvîbô", "Тиви Вабебе", "浇防稠沮浇防"])
def test_utf8_is_never_taken_for_an_older_encoding(read, save, school):
    table = papers.with_column(rows(RIGHT), "school", [school, *["Süd"] * 39])
    assert read(table, groups=["school"]).run.folder.read(STUDENTS)["school"][0] == school
    assert read_table(save("list.csv", f"item\n{school}\nitem02\n")).column("item")[0] == school


def test_a_failed_formula_is_a_fault_and_not_a_blank(refused, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "responses.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows(RIGHT)):
            sheet.write_row(number + 2, 1, row)
        sheet.write_formula(5, 3, "=1/0", value="#DIV/0!")
    assert "row 6, item02: '#ERROR!' is not a mark" in refused(path)


def test_a_misspelt_item_in_a_long_file_is_not_scored_as_a_blank(refused):
    table = one_row_per_answer(rows(RIGHT), np.random.default_rng(0))
    table[9][1] = "iten07"
    assert "row 10: 'iten07' is not one of the items" in refused(table)


def test_spaces_around_answer_strings_shift_nothing(read, refused):
    table = [
        ["id", "answers"],
        *([i, f" {''.join(r)}"] for i, r in zip(papers.ids(40), letters(RIGHT), strict=True)),
    ]
    assert read(table, key=key_rows()).answers == answers(RIGHT)
    table[1][1] = table[1][1][:-1]
    assert "row 2, answers" in refused(table, key=key_rows())


def test_the_qmatrix_may_lie_in_the_folder_of_responses(read, save):
    folder = save("year/north.csv", rows(RIGHT)).parent
    assert read(folder, save("year/q.csv", papers.qmatrix_rows())).answers == answers(RIGHT)


@pytest.mark.parametrize("cells", [[], [*"0110"], [*"A.CA"], ["", "01", "1"], ["1", "é", "0"], ["", ""]])
def test_encoding_a_column_keeps_every_cell_and_invents_none(cells):
    texts, codes = encode(pa.array(["skipped", *cells])[1:])
    assert [texts[each] for each in codes] == cells
    assert sorted(texts) == sorted(set(cells))


@pytest.mark.parametrize(("share", "success"), [("NaN", 0.9), ("null", 0.9), (-0.2, 0.9), (0.5, 90)])
def test_a_truth_file_must_hold_probabilities(save, share, success):
    items = f'[{{"item": "i", "q": "1", "success": {{"0": 0.1, "1": {success}}}}}]'
    text = f'{{"attributes": ["A"], "state_shares": {{"0": 0.5, "1": {share}}}, "items": {items}}}'
    with pytest.raises(Refusal, match="must be a number from 0 to 1"):
        read_truth(save("truth.json", text))
