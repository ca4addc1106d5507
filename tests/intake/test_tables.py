"""Small tables, with what people leave around them."""

import polars as pl
import pytest

from warehouse.errors import Refusal
from warehouse.readers.layout.students import in_one_case
from warehouse.readers.tables.keys import read_key
from warehouse.readers.tables.text_tables import read_table


@pytest.mark.parametrize("lines", [["item", "q1", "q2"], ["item,A1,A2", "q1,1,0", "q2,0,1"]])
@pytest.mark.parametrize(
    "form", ["```csv\n{}\n{}\n{}\n```\n", "~~~\n{}\n{}\n{}\n~~~", "{}\n-----\n{}\n{}\n=====\n"]
)
def test_a_code_fence_or_a_rule_is_not_a_row(save, lines, form):
    table = read_table(save("t.csv", form.format(*lines).encode()), ["item"])
    assert [",".join(row) for row in (table.header, *table.rows)] == lines


def test_a_markdown_table_is_read(save):
    table = read_table(save("t.csv", b"| item | A1 |\n|:--|--:|\n| q1 | 1 |\n| q2 | 0 |\n"), ["item"])
    assert (table.header, table.rows) == (("item", "A1"), (("q1", "1"), ("q2", "0")))


@pytest.mark.parametrize(("last", "items"), [("Total,,2.5", []), ("sum,,2", ["sum"]), ("q3,,2.5", ["q3"])])
def test_a_row_of_totals_is_not_an_item(save, last, items):
    key = read_key(save("key.csv", f"item,key,marks\nq1,A,1\nq2,B,1.5\n{last}\n".encode()), [])
    assert list(key.items) == ["q1", "q2", *items]


@pytest.mark.parametrize("text", ["q1,q2,q3,Remarks\nA,B,C,checked\n", "Pitch,Clef,Note\nA,B,C\n"])
def test_a_last_column_of_a_key_that_may_hold_remarks_is_asked_about(save, text):
    with pytest.raises(Refusal, match=r"If it holds remarks, delete it\. .* name it in `items`"):
        read_key(save("key.csv", text.encode()), [])


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("Pitch,Note,Clef\nA,crescendo,C\n", []),
        ("Pitch,Clef,Note\nA,B,C\n", ["Note"]),
        ("Pitch,Clef,Note\nA,B,crescendo\n", ["Pitch", "Clef", "Note"]),
    ],
)
def test_an_item_may_be_named_like_a_remark(save, text, items):
    assert set(read_key(save("key.csv", text.encode()), items).items) == {"Pitch", "Clef", "Note"}


def test_a_row_of_signs_is_not_a_rule(save):
    assert read_table(save("t.csv", b"q1,q2,q3\n+,-,+\n"), ["q1"]).rows == (("+", "-", "+"),)


def test_labels_that_differ_in_more_than_width_stay_apart():
    labels = ["7\u2460", "71", "7\u00b2", "72"]
    assert in_one_case(pl.Series([*labels, "71", "\uff17\uff11"])).to_list() == [*labels, "71", "71"]
