"""Results for subgroups. A hidden group has a row in `groups`, with its name alone, and none elsewhere."""

from warehouse.schema import ATTRIBUTE, BIGINT, BOOLEAN, DOUBLE, INTEGER, ITEM, STATE, TEXT, Column, Table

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
        Column("students", BIGINT, "Unweighted; null if hidden.", bounds=(1, None), nullable=True),
        Column("weight", DOUBLE, "The sum of their weights; null if hidden.", (0, None), nullable=True),
    ),
    key=KEY,
)

GROUP_MASTERY = Table(
    name="group_mastery",
    grain="One row per run, shown group and attribute.",
    columns=(
        *GROUP,
        ATTRIBUTE,
        Column("mastery", DOUBLE, "From the group's own state shares.", bounds=(0, 1)),
        Column("mastery_low", DOUBLE, "The lower end of its 95% interval.", bounds=(0, 1)),
        Column("mastery_high", DOUBLE, "The upper end.", bounds=(0, 1)),
    ),
    key=(*KEY, "attribute"),
)

GROUP_LEVELS = Table(
    name="group_levels",
    grain="One row per run, shown group and level: the group's state shares, summed by each state's level.",
    columns=(
        *GROUP,
        Column("level", INTEGER, "The run's progression level.", bounds=(1, None)),
        SHARE,
        Column(
            "cohort_share", DOUBLE, "The cohort's, summed likewise: compare with this, not `levels`.", (0, 1)
        ),
    ),
    key=(*KEY, "level"),
)

GROUP_PATHS = Table(
    name="group_paths",
    grain="One row per run, shown group and state on the group's own dominant path.",
    columns=(
        *GROUP,
        Column("step", INTEGER, "Attributes held so far.", bounds=(0, None)),
        STATE,
        Column("attribute", TEXT, "The attribute gained; null at the start.", nullable=True),
        SHARE,
    ),
    key=(*KEY, "step"),
)

ITEM_DIF = Table(
    name="item_dif",
    grain="One row per run, screened group and item that both it and the reference group answered.",
    columns=(
        *GROUP,
        Column("reference_group", TEXT, "The largest group of the same column."),
        ITEM,
        Column("has_dif", BOOLEAN, "Whether the difference is both large and beyond chance."),
        Column("dif", DOUBLE, "Mean gap in success within states: positive favours the group."),
        Column("dif_size", DOUBLE, "Root mean square of that gap, less chance.", bounds=(0, None)),
        Column("p_value", DOUBLE, "Of the test of no difference, unadjusted.", bounds=(0, 1)),
    ),
    key=(*KEY, "item"),
)
