"""Who gave each answer to each item."""

from dataclasses import replace

from warehouse.schema import (
    ATTRIBUTE,
    BOOLEAN,
    DOUBLE,
    INTEGER,
    ITEM,
    TEXT,
    Column,
    Table,
    count,
)

OPTION = (
    ITEM,
    Column("booklet", TEXT, "Null, unless the item's key differs by booklet.", nullable=True),
    Column("option", TEXT, "The option, combination, written answer or mark; or the `kind`, in brackets."),
)

ITEM_OPTIONS = Table(
    name="item_options",
    grain="One row per run, item and answer, over the students who have a mark on the item.",
    columns=(
        *OPTION,
        Column("is_key", BOOLEAN, "Whether it earns the item's full marks."),
        Column("share", DOUBLE, "The weighted share of students who gave it.", bounds=(0, 1)),
        Column(
            "correlation",
            DOUBLE,
            "Of giving it with the score on the other items; null if all or none gave it.",
            bounds=(-1, 1),
            nullable=True,
        ),
        count("students", "How many gave it."),
        Column(
            "kind",
            TEXT,
            "Written answers that under ten students gave are pooled, as `other` or `other_right`. "
            "`none` is a blank, an omission or a double mark that counts as wrong.",
            values=("option", "written", "mark", "other", "other_right", "none"),
        ),
        replace(
            ATTRIBUTE,
            name="missing_attribute",
            description="The determined attribute whose lack this wrong answer points to, if any.",
            nullable=True,
        ),
        Column("lacking_share", DOUBLE, "The share of its students who lack that.", (0, 1), nullable=True),
    ),
    key=("item", "booklet", "option"),
)

OPTION_CURVES = Table(
    name="option_curves",
    grain="One row per run, row of `item_options` and score group.",
    columns=(
        *OPTION,
        Column(
            "score_group",
            INTEGER,
            "Fifths by total score, from 1 for the lowest; thirds under 200 students. Ties stay together.",
            bounds=(1, 5),
        ),
        Column("share", DOUBLE, "The weighted share of the group who gave it.", bounds=(0, 1)),
    ),
    key=("item", "booklet", "option", "score_group"),
)
