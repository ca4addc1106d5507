"""The file of passages, as a board might write it."""

import numpy as np
import polars as pl
import pytest

from tasks.intake.deliveries import Delivery
from tasks.intake.scores import pooled
from warehouse.errors import Refusal
from warehouse.readers.tables.passages import read_passages
from warehouse.schema.inputs import ITEMS

NAMES = ["Q1", "Q2", "Q3", "Q4", "Q5"]


@pytest.fixture
def file(tmp_path):
    def write(text, name="passages.csv"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        "item,passage\nQ1,Bees\nQ2,Bees\n",
        "Passage;Question;Notes\nBees;q1;\n bees ;q2;hard\nBees;Q2;\n;Q3;\nNA;Q4;\nNA;Q5;\n",
        "题号,材料\n1,Bees\n2,Bees\n3,无\n4,无\n",
    ],
)
def test_spelling_does_not_matter_and_an_item_may_have_no_passage(file, text):
    assert read_passages(file(text), NAMES) == {"Q1": "Bees", "Q2": "Bees"}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("Q1,A\nQ2,A\nQ9,A", "row 4, item: 'Q9' is not an item of this exam"),
        ("Q1,A\nQ2,A\nq1,B", "row 4, item: 'q1' is already in the passage A, by row 2"),
        ("Q1,A\nQ2,\nQ3,B\nQ4,", "puts no two items in the same passage"),
    ],
)
def test_a_fault_is_refused_with_its_place(file, rows, message):
    with pytest.raises(Refusal, match=message):
        read_passages(file(f"item,passage\n{rows}\n"), NAMES)


def test_the_models_get_only_the_passages_that_two_of_their_items_share(staged, small_exam, file):
    """item03 is annulled, item11 only counts towards the total, and item12 is not read at all."""
    exam = small_exam()
    qmatrix = file(pl.read_csv(exam.qmatrix).head(10).write_csv(), "qmatrix.csv")
    passages = file("item,passage\nitem01,A\nitem02,A\nitem03,A\nitem10,B\nitem11,B\nitem12,B\n")
    responses = {"annulled": ["item03"], "items": ["item11"]}
    inputs = staged(exam.responses, qmatrix=qmatrix, passages=passages, responses=responses).work.inputs
    assert inputs.read(ITEMS).drop_nulls("passage")["item"].to_list() == [
        "item01",
        "item02",
        "item10",
        "item11",
    ]
    assert inputs.derive(pooled).passages == {"item01": "A", "item02": "A"}


def test_a_passage_may_have_60_steps_and_no_more(staged, file):
    marks = pl.DataFrame(np.random.default_rng(0).integers(3, size=(200, 31)), [f"q{n}" for n in range(31)])
    responses = file(marks.with_row_index("student_id").write_csv(), "responses.csv")
    rows = ["item,passage", *(f"{item},Long" for item in marks.columns)]
    staged(responses, passages=file("\n".join(rows[:-1])))
    with pytest.raises(Refusal, match="The passage Long has 62 steps, and the limit is 60"):
        staged(responses, passages=file("\n".join(rows)))


def test_the_inbox_takes_the_file_by_its_name(file):
    passages = file("")
    assert Delivery(file("", "2024.csv"), 0).parameters()["passages"] == passages
