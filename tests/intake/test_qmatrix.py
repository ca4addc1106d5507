"""Q-matrices as people write them, and as they get them wrong."""

from itertools import pairwise

import numpy as np
import pytest

from tests.intake.papers import ITEMS, REQUIRED, as_text, qmatrix_rows, rows, scores, with_column
from warehouse.errors import Refusal
from warehouse.readers.tables.hierarchy import read_hierarchy
from warehouse.readers.tables.qmatrix import read_qmatrix
from warehouse.readers.tables.text_tables import read_table
from warehouse.schema.inputs import QMATRIX

RESPONSES = rows(scores())


def attributes(load):
    return load.run.folder.read(QMATRIX)["attribute"].unique(maintain_order=True).to_list()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gb18030"])
def test_attributes_may_be_numbers_or_chinese(read, encoding):
    text = as_text([["阅读 Q"], *qmatrix_rows(attributes=["3", "7", "词汇"])], delimiter=";")
    load = read(RESPONSES, text.encode(encoding))
    assert attributes(load) == ["3", "7", "词汇"]
    assert (load.run.folder.read(QMATRIX)["is_required"].to_numpy().reshape(20, 3) == REQUIRED).all()


def test_ticks_and_blanks_are_ones_and_zeros(save):
    assert (read_qmatrix(save("q.csv", qmatrix_rows(np.where(REQUIRED, "X", "")))).entries == REQUIRED).all()


@pytest.mark.parametrize("cells", [["Which word?"] * 20, range(1, 21)])
def test_a_column_of_remarks_or_row_numbers_is_not_an_attribute_and_is_named(read, cells):
    load = read(RESPONSES, with_column(qmatrix_rows(), "stem", cells))
    assert attributes(load) == ["A1", "A2", "A3"]
    assert "taken for remarks: stem" in load.said("warning")


def test_faulty_cells_are_all_named(refused):
    table = qmatrix_rows()
    table[2][1], table[4][3], table[6][0] = "2", "", "Item01"
    told = refused(RESPONSES, table)
    assert "qmatrix.csv, row 3, A1: '2' is neither 0 nor 1" in told
    assert "qmatrix.csv, row 5, A3: '' is neither 0 nor 1" in told
    assert "qmatrix.csv, row 7, item: 'Item01' is also in row 2" in told


@pytest.mark.parametrize("items", [8, 20])
def test_a_transposed_qmatrix_is_recognised(refused, items):
    assert "transposed" in refused(RESPONSES, np.array(qmatrix_rows()[: items + 1]).T.tolist())


def test_zero_rows_zero_columns_twins_and_absent_items_are_refused_together(refused):
    required = np.column_stack([REQUIRED, REQUIRED[:, 0], np.zeros(20, int)])
    required[2] = 0
    table = qmatrix_rows(required, ["A1", "A2", "A3", "A4", "A5"])
    table[7][0] = "item7"
    told = refused(RESPONSES, table)
    assert "item03 requires no attribute" in told
    assert "No item requires A5" in told
    assert "A1 and A4 have identical columns" in told
    assert "responses lack these items: item7 (is it item07?)" in told


def test_an_attribute_whose_items_are_all_annulled_is_left_out(passed):
    load = passed(RESPONSES, annulled=[item for item, row in zip(ITEMS, REQUIRED, strict=True) if row[2]])
    assert attributes(load) == ["A1", "A2"]
    assert "requires A3, so the attribute is left out" in load.said("warning")


def test_40_free_attributes_are_refused_before_the_responses_are_read(refused):
    table = [
        ["item", *(f"A{k}" for k in range(40))],
        *([f"q{j}", *np.eye(40, dtype=int)[j]] for j in range(40)),
    ]
    assert "40 free attributes, which give 1,099,511,627,776 knowledge states" in refused(b"\xff", table)


def test_a_hierarchy_lifts_the_limit_on_attributes(staged, save):
    names = [f"A{k}" for k in range(20)]
    files = {
        "qmatrix": save("q.csv", qmatrix_rows(np.tri(20, dtype=int), names)),
        "hierarchy": save("h.csv", [["prerequisite", "attribute"], *pairwise(names)]),
    }
    assert staged(save("r.csv", RESPONSES), **files).folder.read(QMATRIX)["position"].max() == 20


def test_an_item_that_requires_13_free_attributes_is_refused(refused):
    table = qmatrix_rows(np.tri(20, 13, -7, dtype=int), [f"A{k}" for k in range(13)])
    assert "more than 12 attributes: item20" in refused(RESPONSES, table)


@pytest.mark.parametrize(
    ("table", "told"),
    [
        ([row[1:] for row in qmatrix_rows()], "does not name its items"),
        (qmatrix_rows()[1:], "needs a header row"),
    ],
)
def test_names_are_required(refused, table, told):
    assert told in refused(RESPONSES, table)


def test_a_list_of_one_column_may_have_a_title(save):
    table = read_table(save("anchors.csv", "Anchors, 2020, final\n\nItem\n00592\n\n Item 7 \n"), ["item"])
    assert (table.column("item"), table.numbers) == (["00592", "Item 7"], (4, 6))


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c\n0,1,0\n0,0,1\n0,0,0\n",
        "c,b,a,skill\n0,1,0,a\n1,0,0,b\n0,0,0,c\n",
        ",a,b,c,remarks\nc,,,,last\nA,,1,,\nb,,,1,checked\n",
    ],
)
def test_a_hierarchys_matrix_is_read_by_name(save, text):
    assert sorted(read_hierarchy(save("h.csv", text)).edges) == [("a", "b"), ("b", "c")]


@pytest.mark.parametrize(
    "text", [",a,b,c\na,0,1,0\nb,0,0,1\n", ",a,b\na,0,1\nbb,0,0\n", "a,b,c\n0,1,0\n0,0,1\n"]
)
def test_a_hierarchys_matrix_with_a_lost_or_misnamed_row_is_refused(save, text):
    with pytest.raises(Refusal, match="is not a hierarchy"):
        read_hierarchy(save("h.csv", text))


SKILLS = [[f"A{k + 1}" for k in np.flatnonzero(row)] for row in REQUIRED]
LISTS = list(zip(ITEMS, SKILLS, strict=True))


@pytest.mark.parametrize(
    "table",
    [
        [["item", "skill"], *([item, skill] for item, skills in LISTS for skill in skills)],
        [["item_id", "knowledge_code"], *([item, str(skills)] for item, skills in LISTS)],
        *(
            [["item", "needs"], *([item, gap.join(skills)] for item, skills in LISTS)]
            for gap in (", ", ";", " ", "、")
        ),
        [["item", "Skill 1", "Skill 2"], *([item, *skills, ""][:3] for item, skills in LISTS)],
        [["item", "marks", "skills"], *([item, 1, "|".join(skills[::-1])] for item, skills in LISTS)],
        [
            ["item", "attribute", "is_required"],
            *([i, a, a in skills] for i, skills in LISTS for a in ("A3", "A1", "A2")),
        ],
    ],
)
def test_pairs_and_lists_of_skills_give_the_matrix(save, table):
    sheet = read_qmatrix(save("q.csv", table))
    assert (list(sheet.items), sheet.attributes) == (ITEMS, ("A1", "A2", "A3"))
    assert (sheet.entries == REQUIRED).all()


def test_a_comma_in_a_skills_name_does_not_split_it(save):
    table = [["item", "skill"], ["q1", "Ratio, rate"], ["q2", "Area"], ["q2", "Ratio, rate"]]
    assert read_qmatrix(save("q.csv", table)).attributes == ("Area", "Ratio, rate")


@pytest.mark.parametrize(
    "text", ["item,step,a,b\nq1,2,0,1\nQ1,1,1,0\nq2,,1,1", "item,step,skills\nq1,2,b\nq1,1,a\nq2,1,a;b"]
)
def test_an_item_may_have_a_row_per_step(save, text):
    sheet = read_qmatrix(save("q.csv", text))
    assert (sheet.items, sheet.steps, sheet.attributes) == (("q1", "q1", "q2"), (2, 1, 1), ("a", "b"))
    assert sheet.entries.tolist() == [[False, True], [True, False], [True, True]]


@pytest.mark.parametrize(("step", "told"), [(4, "'4' is not the item's next step"), (2, "is also in row 3")])
def test_steps_that_skip_or_repeat_are_refused(save, step, told):
    with pytest.raises(Refusal, match=told):
        read_qmatrix(save("q.csv", f"item,step,a,b\nq1,1,1,0\nq1,2,0,1\nq1,{step},1,1"))
