"""Keys, codes, partial credit, sittings, weights and groups."""

import numpy as np
import pytest

from tests.intake.papers import ITEMS, KEY, answers, key_rows, letters, rows, scores, with_column
from warehouse.readers.layout.scripts import read_scripts
from warehouse.readers.settings import ResponseSettings
from warehouse.schema.inputs import INTAKE, ITEM_RESPONSES, PATTERNS, STUDENTS
from warehouse.schema.inputs import ITEMS as STORED_ITEMS

RIGHT = scores(60)


def starting_with(cells, first):
    table = rows(cells)
    table[1][1 : len(first) + 1] = first
    return table


def test_the_kinds_of_unanswered_items_are_told_apart(read):
    table = starting_with(RIGHT, ["9", "6.0", "*", "N", "", "."])
    codes = {"omitted": [9], "not_reached": [6], "missing": ["n"]}
    load = read(table, **codes)
    assert load.answers["00001"][:6] == "0.0.00"
    counts = (
        load.run.folder.read(ITEM_RESPONSES).drop("item", "correct", "incorrect").sum().row(0, named=True)
    )
    assert counts == {"blank": 2, "omitted": 1, "not_reached": 1, "double_marked": 1, "not_administered": 1}
    assert (
        read(table, **codes, blank="missing", count_as_wrong=["not_reached"]).answers["00001"][:6] == ".0...."
    )


@pytest.mark.parametrize("key", ["D|A", "d/a", "D, A", "A or D"])
def test_a_key_may_accept_several_answers(read, key):
    cells = letters(RIGHT)
    load = read(rows(cells), key=key_rows([key, *KEY[1:]]))
    assert [each[0] == "1" for each in load.answers.values()] == np.isin(cells[:, 0], ["A", "D"]).tolist()


def test_several_letters_are_a_double_mark_unless_the_key_has_several(read):
    table = starting_with(letters(RIGHT), ["DA", "C,B", "B", "3/4", "0,50", "7"])
    load = read(table, key=key_rows(["D", "BC", "BC", "3/4", "0.5", "12", *KEY[6:]]))
    assert load.answers["00001"][:6] == "010110"
    assert load.run.folder.read(ITEM_RESPONSES)["double_marked"].sum() == 1


def test_a_key_may_lie_across_the_page(read):
    assert read(rows(letters(RIGHT)), key=[ITEMS, KEY]).answers == answers(RIGHT)


@pytest.mark.parametrize(("alphabet", "code"), [("ABCD", "X"), ("ABCD", "9"), ("1234", "9"), ("1234", "0")])
def test_an_unknown_code_among_the_options_is_refused(refused, alphabet, code):
    respell = np.vectorize(dict(zip("ABCD", alphabet, strict=True)).get)
    told = refused(starting_with(respell(letters(RIGHT)), [code]), key=key_rows(respell(KEY)))
    assert f"row 2, item01: '{code}' is not one of the options" in told


def test_letters_without_a_key_ask_for_one(refused):
    told = refused(rows(letters(RIGHT)))
    assert "Letters need a key" in told
    assert len(told.splitlines()) < 30


def test_a_gap_in_a_keys_positions_is_refused(refused):
    key = with_column(key_rows(), "position", [*range(1, 8), *range(9, 22)])
    assert "key.csv, row 9, position: '9' does not follow" in refused(rows(letters(RIGHT)), key=key)


def test_annulled_items_are_left_out(passed):
    load = passed(rows(letters(RIGHT)), key=key_rows(["*", *KEY[1:]]), annulled=["ITEM20"])
    assert load.answers == answers(RIGHT[:, 1:-1])
    assert load.run.folder.read(STORED_ITEMS)["item"].to_list() == ITEMS[1:-1]
    assert "Annulled and left out: item01, item20" in load.said("info")


def test_a_misspelt_item_in_a_setting_is_refused(refused):
    assert "`annulled` in the study file names item7" in refused(rows(RIGHT), annulled=["item7"])


def test_partial_credit_is_cut_at_the_stated_score(read, refused):
    items = ITEMS[:4]
    credit = {"correct_from": dict.fromkeys(items, 2), "max_score": dict.fromkeys(items, 3)}
    assert read(starting_with(RIGHT, ["1", "1,5", "2", "3"]), **credit).answers["00001"][:4] == "0011"
    assert "item01: '9' is not a mark from 0 to 3" in refused(starting_with(RIGHT, ["9"]), **credit)


def two_sittings(labels):
    """The first 30 students sat twice, and the last of them was absent the second time."""
    later = rows(scores(30, seed=1))[1:]
    later[-1][1:] = [""] * 20
    return with_column(
        [rows(RIGHT)[0], *later, *rows(RIGHT)[1:]], "time", [labels[1]] * 30 + [labels[0]] * 60
    )


FIRST, SECOND = answers(RIGHT), answers(scores(30, seed=1)[:29])


@pytest.mark.parametrize(
    ("labels", "settings", "expected"),
    [
        ((9, 10), {"sitting": "first"}, FIRST),
        ((9, 10), {"sitting": "last"}, FIRST | SECOND),
        (("2020-09-30", "2020-10-01"), {"sitting": "last"}, FIRST | SECOND),
        (("June", "August"), {"sitting": "last", "sitting_order": ["june", "august"]}, FIRST | SECOND),
        (("June", "August"), {"sitting": "august"}, SECOND),
    ],
)
def test_a_rule_chooses_among_sittings(passed, labels, settings, expected):
    assert passed(two_sittings(labels), sitting_column="time", **settings).answers == expected


def test_the_best_sitting_has_the_most_right_answers(read):
    best = read(two_sittings((1, 2)), sitting_column="time", sitting="best").answers
    assert all(best[i].count("1") == max(FIRST[i].count("1"), SECOND.get(i, "").count("1")) for i in FIRST)


@pytest.mark.parametrize("labels", [("June", "August"), ("01/02/2020", "02/01/2020"), ("300920", "011020")])
def test_the_order_of_sittings_is_never_guessed(refused, labels):
    assert "`sitting_order`" in refused(two_sittings(labels), sitting_column="time", sitting="last")


def test_weights_are_read_only_when_named(passed):
    table = with_column(rows(RIGHT), "weight", ["0", "2,5", *["1"] * 58])
    unweighted, weighted = passed(table), passed(table, weight="Weight")
    assert unweighted.run.folder.read(PATTERNS)["weight"].sum() == 60
    assert "The results are unweighted" in unweighted.said("warning")
    assert weighted.run.folder.read(PATTERNS)["weight"].sum() == 60.5
    assert weighted.run.folder.read(INTAKE).select("zero_weights", "students").row(0) == (1, 59)


@pytest.mark.parametrize("weight", ["", "-1", "heavy", "inf", "nan"])
def test_a_weight_must_be_a_positive_number(refused, weight):
    told = refused(with_column(rows(RIGHT), "w", [weight, *["1"] * 59]), weight="w")
    assert f"row 2, w: '{weight}' is not a positive number" in told


def test_a_weight_that_may_have_a_thousands_separator_needs_a_setting(refused, read):
    table = with_column(rows(RIGHT), "w", ["1,234", *["987"] * 59])
    assert "set `decimal`" in refused(table, weight="w")
    weights = [read(table, weight="w", decimal=mark).run.folder.read(STUDENTS)["weight"][0] for mark in ".,"]
    assert weights == [1234, 1.234]


def test_groups_stay_text_with_one_spelling(read):
    table = with_column(rows(RIGHT), "school", ["007", "12.0", "", "\uff4eorth ", *["North"] * 56])
    assert read(table, groups=["school"]).run.folder.read(STUDENTS)["school"][:4].to_list() == [
        "007",
        "12",
        None,
        "North",
    ]


@pytest.mark.parametrize("groups", [["year"], ["Pattern"], ["school", "School"]])
def test_a_group_cannot_take_a_name_that_is_in_use(read, groups):
    with pytest.raises(ValueError, match="cannot be a group"):
        read(rows(RIGHT), groups=groups)


@pytest.mark.parametrize("weight", ["1,062.5", "1.062,5", "1\xa0062,5", "1062.50"])
def test_weights_may_group_their_thousands(read, weight):
    table = with_column(rows(RIGHT), "w", [weight, *["987"] * 59])
    assert read(table, weight="w").run.folder.read(STUDENTS)["weight"][0] == 1062.5


def test_a_weight_with_the_other_decimal_mark_is_not_multiplied(refused):
    assert "'2,5' has another decimal mark" in refused(
        with_column(rows(RIGHT), "w", ["2,5"] * 60), weight="w", decimal="."
    )


def test_blanks_at_the_end_can_be_taken_as_not_reached(read):
    table = starting_with(RIGHT, ["1", "", "1", *[""] * 17])
    assert read(table, trailing_blanks="not_reached").answers["00001"] == "101" + "." * 17


@pytest.mark.parametrize(("blank", "score"), [("wrong", "0"), ("missing", ".")])
def test_one_late_script_keeps_every_item(read, save, blank, score):
    path = save("late.csv", rows([[1, "", *[0] * 18]]))
    scripts, _ = read_scripts(path, read(rows(RIGHT), blank=blank).run.folder, ResponseSettings())
    assert scripts.students().rows() == [("00001", 0, 1)]
    assert scripts.patterns["answers"].to_list() == [f"1{score}" + "0" * 18]


def test_an_item_that_asks_for_two_options_is_not_scored_as_accepting_either(passed, refused):
    right = scores()
    cells = letters(right).astype(object)
    cells[:, 0] = np.where(right[:, 0], "A,C", "A")
    assert "write its key as AC" in refused(rows(cells), key=key_rows(["A,C", *KEY[1:]]))
    assert passed(rows(cells), key=key_rows(["AC", *KEY[1:]])).answers == answers(right)


def test_padding_with_nuls_makes_no_second_group(read):
    load = read(
        with_column(rows(scores(4)), "school", ["North", "North\0\0", "Süd\0", "Süd"]), groups=["school"]
    )
    assert load.run.folder.read(STUDENTS)["school"].to_list() == ["North", "North", "Süd", "Süd"]


@pytest.mark.parametrize("spelling", ["({})", "{}.", "{})", "（{}）"])
def test_a_key_may_be_written_as_on_the_paper(read, spelling):
    assert read(rows(letters(RIGHT)), key=key_rows(map(spelling.format, KEY))).answers == answers(RIGHT)


def test_an_id_guarded_from_excel_is_the_plain_id(read):
    header, *body = rows(RIGHT)
    assert read([header, *([f'="{row[0]}"', *row[1:]] for row in body)]).answers == answers(RIGHT)
