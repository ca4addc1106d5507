"""What each student gave is stored apart from its score, and goes with the student."""

import numpy as np
import polars as pl

from tasks.release.amending import amend
from tasks.release.scripts import ScriptFile
from tests.intake.papers import ITEMS, KEY, answers, ids, key_rows, letters, qmatrix_rows, rows, scores
from tests.shortcuts import brief_chains
from warehouse import catalog, erasure
from warehouse.readers.scoring.codebooks import StoredAnswers, merge, pack, unpack
from warehouse.readers.scoring.paper import Paper
from warehouse.readers.scoring.scores import score
from warehouse.readers.settings import ResponseSettings
from warehouse.readers.tables.keys import read_key
from warehouse.schema.inputs import ANSWER_CODES, SCRIPTS
from warehouse.store import Warehouse

RIGHT = scores()
WRITTEN_KEY = key_rows(["Paris", *KEY[1:]])


def stored(load):
    return StoredAnswers(load.run.folder.read(SCRIPTS), load.run.folder.read(ANSWER_CODES))


def sql(load, query):
    with catalog.connect_draft(load.run.folder) as connection:
        return connection.sql(query).fetchall()


def with_written_answers(right=RIGHT):
    """Each wrong answer to the first item is its author's own."""
    cells = letters(right).astype(object)
    cells[:, 0] = np.where(right[:, 0], "Paris", [f"Städtchen-{n}, I think" for n in range(len(right))])
    return cells


def test_every_answer_comes_back_as_given_beside_its_score(read):
    right = scores(1500)
    cells = with_written_answers(right)
    cells[:, 1] = [f"word {n % 100}" for n in range(1500)]  # more common answers than there are codes
    right[:, 1] = cells[:, 1] == "word 7"
    load = read(rows(cells), key=key_rows(["Paris", "word 7", *KEY[2:]]))
    found = sql(load, "select answer, score from responses order by student_id, item")
    assert found == list(zip(cells.ravel(), right.ravel(), strict=True))
    assert all(map(pl.DataFrame.equals, pack(unpack(*stored(load))), stored(load)))


def test_neither_the_order_of_the_rows_nor_the_size_of_a_block_changes_what_is_stored(read, monkeypatch):
    header, *body = rows(with_written_answers())
    whole = stored(read([header, *body], key=WRITTEN_KEY))
    monkeypatch.setattr("warehouse.readers.scoring.codebooks.BLOCK_CELLS", 7 * len(ITEMS))
    assert all(map(pl.DataFrame.equals, stored(read([header, *body[::-1]], key=WRITTEN_KEY)), whole))
    assert all(map(pl.DataFrame.equals, pack(unpack(*whole)), whole))


def test_marks_and_kinds_of_blank_are_kept(read):
    table = rows(RIGHT)
    table[1][1:7] = ["2,50", "9", "", "*", "N", "6"]
    codes = {"omitted": [9], "missing": ["n"], "not_reached": [6]}
    load = read(table, correct_from={"item01": 2}, max_score={"item01": 3}, **codes)
    assert sql(load, "select kind, answer from student_answers order by student_id, item limit 6") == [
        ("answered", "2.5"),
        *((kind, None) for kind in ("omitted", "blank", "double_marked", "not_administered", "not_reached")),
    ]


def test_an_annulled_items_answers_are_kept_but_make_nobody_present(passed):
    cells = letters(RIGHT)
    cells[0, 0] = "?"
    load = passed(rows([*cells, ["A", *[""] * 19]]), key=key_rows(["*", *KEY[1:]]))
    kept = sql(load, "select answer from student_answers where item = 'item01' order by student_id")
    assert [answer for (answer,) in kept] == list(cells[:, 0])
    assert load.answers == answers(RIGHT[:, 1:])


def test_stored_answers_can_be_scored_with_another_key(read, save):
    cells, other = letters(RIGHT), ["A", "A", *KEY[2:]]
    given = unpack(*stored(read(rows(cells), key=key_rows())))
    scored = score(
        given, Paper(tuple(ITEMS), read_key(save("new.csv", key_rows(other)), ITEMS), ResponseSettings())
    )
    joined = scored.students().join(scored.patterns, "pattern")
    assert dict(joined.select("student_id", "answers").rows()) == answers((cells == other).astype(int))


def test_late_scripts_are_stored_as_if_they_had_come_with_the_rest(read):
    table = rows(with_written_answers())
    before = [table[0], [table[1][0], "Lyon", *"A" * 19], *table[2:-20]]
    late = [*table[:2], *table[-20:]]
    before, late, whole = (stored(read(each, key=WRITTEN_KEY)) for each in (before, late, table))
    assert all(map(pl.DataFrame.equals, merge(before, late), whole))


def test_a_rare_answer_is_never_offered_as_the_likely_key(refused):
    cells = letters(RIGHT).astype(object)
    cells[:, 0] = "Lyon"
    cells[RIGHT.sum(axis=1).argmax(), 0] = "my secret"
    assert "The likely key is LYON." in refused(rows(cells), key=WRITTEN_KEY)


def test_a_written_answer_is_erased_with_its_author(new_board, save):
    board, cells = new_board(shortcuts=[brief_chains]), with_written_answers()
    cells[7, 0] = "my secret"
    files = {"qmatrix": save("qmatrix.csv", qmatrix_rows()), "key": save("key.csv", WRITTEN_KEY)}
    board.ingest(save("responses.csv", rows(cells)), **files)

    def holders():
        texts = {
            file.name: pl.read_parquet(file).write_json().encode()
            if file.suffix == ".parquet"
            else file.read_bytes()
            for file in board.root.rglob("*")
            if file.is_file()
        }
        return [name for name, text in texts.items() if b"my secret" in text.lower()]

    assert holders() == ["scripts.parquet"]
    erasure.erase(Warehouse.open(board.root), ids(8)[7], [("small", 2020)], None)
    assert holders() == []
    assert board.sql("from responses where answer is not null").height == 299 * 20


def test_an_amendment_replaces_a_students_stored_answers_and_nobody_elses(board, save):
    cells, key = with_written_answers(), save("key.csv", WRITTEN_KEY)
    board.ingest(save("responses.csv", rows(cells)), qmatrix=save("qmatrix.csv", qmatrix_rows()), key=key)
    cells[0] = ["Marseille", *"A" * 19]
    warehouse = Warehouse.open(board.root)
    (current,) = warehouse.snapshot().current_runs("small")
    amended = amend(warehouse, current, ScriptFile(save("late.csv", rows(cells[:1])), key))
    query = (
        f"select answer from history.responses where run_id = '{amended.run_id}' order by student_id, item"
    )
    assert board.sql(query)["answer"].to_list() == list(cells.ravel())
