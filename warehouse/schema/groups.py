"""Results for subgroups. A hidden group has a row in `groups`, with its name alone, and none elsewhere."""

from warehouse.schema import (
    ATTRIBUTE,
    BIGINT,
    BOOLEAN,
    DOUBLE,
    INTEGER,
    ITEM,
    TEXT,
    AddedColumn,
    Column,
    Table,
    with_interval,
)

GROUP = (
    Column("grouped_by", TEXT, "The column of the response file, such as school."),
    Column("group_name", TEXT, "Its value; null for the students who have none.", nullable=True),
)
KEY = ("grouped_by", "group_name")
SHARE = Column("share", DOUBLE, "Of the group's students, weighted.", bounds=(0, 1))


GROUPS = Table(
    name="groups",
    grain="One row per run and group.",
    columns=(
        *GROUP,
        Column("is_hidden", BOOLEAN, "True if it is small, or would reveal a small one by subtraction."),
        Column(
            "students",
            BIGINT,
            "Unweighted; null if hidden, and rounded if in `rounded_groups`.",
            bounds=(1, None),
            nullable=True,
        ),
        Column("weight", DOUBLE, "The sum of their weights; null if hidden.", (0, None), nullable=True),
        *with_interval("mean_total", "The weighted mean of their totals; null if hidden."),
        *with_interval(
            "mean_ability", "Their mean on the scale of `theta`, without shrinkage towards the cohort."
        ),
    ),
    key=KEY,
)

ROUNDED_GROUPS = Table(
    name="rounded_groups",
    grain="One row per run and large group whose figures are rounded in every view, to cover for a few.",
    columns=(
        *GROUP,
        Column("share_step", DOUBLE, "Its shares are multiples of this.", (0, 1)),
        Column("total_step", DOUBLE, "The same for its mean total.", (0, None)),
        Column("ability_step", DOUBLE, "The same for its mean ability.", (0, None)),
    ),
    key=KEY,
)

GROUP_MASTERY = Table(
    name="group_mastery",
    grain="One row per run, shown group and attribute. There are none if no attribute is determined.",
    columns=(
        *GROUP,
        ATTRIBUTE,
        Column(
            "mastery", DOUBLE, "The share who master it, from the group's own state shares.", bounds=(0, 1)
        ),
        Column("mastery_low", DOUBLE, "The lower end of its 95% interval.", bounds=(0, 1)),
        Column("mastery_high", DOUBLE, "The upper end.", bounds=(0, 1)),
        Column("is_determined", BOOLEAN, "If not, only the interval means anything.", nullable=True),
        AddedColumn(
            "sampling_error", DOUBLE, "The standard error due to its own students.", (0, None), nullable=True
        ),
    ),
    key=(*KEY, "attribute"),
)

GROUP_LEVELS = Table(
    name="group_levels",
    grain="One row per run, shown group and level.",
    columns=(
        *GROUP,
        Column(
            "level", INTEGER, "The level that students are told: their `ability_level`.", bounds=(1, None)
        ),
        SHARE,
        Column("cohort_share", DOUBLE, "Of the whole cohort.", (0, 1)),
        AddedColumn("share_low", DOUBLE, "The lower end of `share`'s 95% interval.", (0, 1), nullable=True),
        AddedColumn("share_high", DOUBLE, "The upper end.", (0, 1), nullable=True),
    ),
    key=(*KEY, "level"),
)

GROUP_PATHS = Table(
    name="group_paths",
    grain="One row per run, shown group and state on the group's own dominant path.",
    columns=(
        *GROUP,
        Column("step", INTEGER, "Determined attributes held so far.", bounds=(0, None)),
        Column("state", TEXT, "A digit per attribute, with `-` for one that is not determined."),
        Column("attribute", TEXT, "The attribute gained; null at the start.", nullable=True),
        SHARE,
    ),
    key=(*KEY, "step"),
)

GROUP_GAPS = Table(
    name="group_gaps",
    grain="One row per run, shown group, column of `allow_for` and measure: its lead over the average group.",
    columns=(
        *GROUP,
        Column("allowing_for", TEXT, "The column within whose groups students are compared."),
        Column("measure", TEXT, "What the gap is in.", values=("total", "ability", "mastery")),
        Column("attribute", TEXT, "A determined one, for `mastery`.", nullable=True),
        Column("raw_gap", DOUBLE, "Its lead over the cohort, allowing for nothing."),
        *with_interval("gap", "Its lead among students who share a value of that column."),
    ),
    key=(*KEY, "allowing_for", "measure", "attribute"),
)

ITEM_DIF = Table(
    name="item_dif",
    grain="One row per run, screened group and item that both it and the reference group answered.",
    columns=(
        *GROUP,
        Column("reference_group", TEXT, "The largest group of the same column."),
        ITEM,
        Column("has_dif", BOOLEAN, "Whether the difference is both large and beyond chance."),
        Column("dif", DOUBLE, "Mean gap in success between equal students: positive favours the group."),
        Column(
            "dif_size", DOUBLE, "The size of that gap for a student whose chance is 0.8.", bounds=(0, None)
        ),
        Column(
            "p_value",
            DOUBLE,
            "Of the test of no difference, not adjusted for other items or groups.",
            bounds=(0, 1),
        ),
        Column("mh_delta", DOUBLE, "Mantel-Haenszel D-DIF, at equal totals; signed as `dif`.", nullable=True),
        Column(
            "ets_class",
            TEXT,
            "Of `mh_delta`: A negligible, B moderate, C large.",
            values=("A", "B", "C"),
            nullable=True,
        ),
        AddedColumn(
            "step",
            INTEGER,
            "The step that `dif_size` and `p_value` are of; null for the whole item.",
            (1, None),
            nullable=True,
        ),
    ),
    key=(*KEY, "item"),
)
