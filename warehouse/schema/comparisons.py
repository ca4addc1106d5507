"""What changed from one cohort to the next. Declared anchors and standards belong to a run."""

from dataclasses import replace

from warehouse.schema import (
    ATTRIBUTE,
    BOOLEAN,
    DOUBLE,
    INTEGER,
    REASON,
    RUN_ID,
    STUDENT_ID,
    TEXT,
    YEAR,
    AddedColumn,
    Column,
    Table,
    View,
    with_interval,
)
from warehouse.schema.groups import GROUP, KEY
from warehouse.schema.inputs import STUDENT_PATTERNS
from warehouse.schema.runs import FINDINGS

YEARS = (Column("from_year", INTEGER, "The earlier year."), Column("to_year", INTEGER, "The later year."))
PAIR = ("from_year", "to_year")
LINK = Column(
    "link",
    TEXT,
    "`same_form` if every item is an anchor, `anchored` if some are, and `unlinked` if nothing can be said.",
    values=("same_form", "anchored", "unlinked"),
)
CHANGE = (
    Column(
        "change", DOUBLE, "The later share less the earlier; null if it is not known.", (-1, 1), nullable=True
    ),
    Column(
        "change_low",
        DOUBLE,
        "The lower end of its 95% interval, with the linking error.",
        (-1, 1),
        nullable=True,
    ),
    Column("change_high", DOUBLE, "The upper end of that interval.", (-1, 1), nullable=True),
)
SHARES = (
    Column("from_share", DOUBLE, "Of the earlier cohort; null if unlinked.", (0, 1), nullable=True),
    Column("to_share", DOUBLE, "Of the later cohort; null if unlinked.", (0, 1), nullable=True),
)
BASE_YEAR = Column("base_year", INTEGER, "The year whose scale is used. Rows compare only if it is the same.")
LINKED_LEVEL = Column(
    "level", INTEGER, "The level by the base year's cuts, or the grade as it was given.", bounds=(1, None)
)

DECLARED_ANCHORS = Table(
    name="declared_anchors",
    grain="One row per run, anchor declared with it, and year that the declaration names.",
    columns=(
        Column("anchor", INTEGER, "Numbers the declared questions."),
        Column("in_year", INTEGER, "Null stands for every year that has no row of its own.", nullable=True),
        Column("item", TEXT, "The question's name in that year; null if it was not set.", nullable=True),
    ),
)

STANDARDS = Table(
    name="standards",
    grain="One row per run for its abilities and levels, and one per attribute: whose scale each is on.",
    columns=(
        Column("attribute", TEXT, "Null for the abilities and levels.", nullable=True),
        Column("base_year", INTEGER, "The year that set the scale; the run's own, unless it is linked."),
        Column("standard_year", INTEGER, "The year that it is linked to, if any.", nullable=True),
        Column("standard_run_id", TEXT, "The run whose calibration was used for that.", nullable=True),
    ),
    key=("attribute",),
)

COHORT_LINKS = Table(
    name="cohort_links",
    scope="comparison",
    grain="One row per compared pair: each year with the one before, and with the last to share anchors.",
    columns=(
        *YEARS,
        Column("from_run_id", TEXT, "The earlier year's run."),
        Column("to_run_id", TEXT, "The later year's run."),
        LINK,
        Column("anchors", INTEGER, "Declared anchors that both years have.", (0, None)),
        Column("drifted_anchors", INTEGER, "Those among them that drifted.", (0, None)),
        Column(
            "ability_change",
            DOUBLE,
            "The change in mean ability, in the earlier cohort's standard deviations.",
            nullable=True,
        ),
        Column(
            "ability_change_low",
            DOUBLE,
            "The lower end of its 95% interval, with the linking error.",
            nullable=True,
        ),
        Column("ability_change_high", DOUBLE, "The upper end of that interval.", nullable=True),
        Column("from_order", TEXT, "The attributes that both determine, in the earlier order of learning."),
        Column("to_order", TEXT, "The same for the later dominant path."),
        *REASON,
    ),
    key=PAIR,
)

COHORT_CHANGES = Table(
    name="cohort_changes",
    scope="comparison",
    grain="One row per compared pair of years and attribute that both have.",
    columns=(
        *YEARS,
        ATTRIBUTE,
        LINK,
        *CHANGE,
        Column("from_mastery", DOUBLE, "The earlier cohort's mastery.", (0, 1), nullable=True),
        Column("to_mastery", DOUBLE, "The later cohort's, on the same standard.", (0, 1), nullable=True),
        Column("linking_error", DOUBLE, "Standard error due to the choice of anchors.", nullable=True),
        Column("anchors", INTEGER, "Anchors that require the attribute and did not drift.", (0, None)),
        Column("is_determined", BOOLEAN, "If not, `change` is null, though it may have an interval."),
        *REASON,
    ),
    key=(*PAIR, "attribute"),
)

ANCHOR_ITEMS = Table(
    name="anchor_items",
    scope="comparison",
    grain="One row per compared pair of years and declared anchor that both have.",
    columns=(
        *YEARS,
        Column("item", TEXT, "Its name in the later year."),
        Column("from_item", TEXT, "Its name in the earlier year."),
        Column(
            "has_drifted", BOOLEAN, "If so, it links nothing. Null if it was not screened.", nullable=True
        ),
        Column(
            "drift", DOUBLE, "Mean rise in success for equal students: positive is easier.", nullable=True
        ),
        Column("drift_size", DOUBLE, "Its size for a student whose chance is 0.8.", (0, None), nullable=True),
        Column("p_value", DOUBLE, "Of the test of no drift, unadjusted.", (0, 1), nullable=True),
        *REASON,
        AddedColumn(
            "step", INTEGER, "The step that drifted; null for the whole item.", (1, None), nullable=True
        ),
    ),
    key=(*PAIR, "item"),
)

STATE_CHANGES = Table(
    name="state_changes",
    scope="comparison",
    grain="One row per linked pair of years and state. An unlinked pair has none.",
    columns=(
        *YEARS,
        Column("state", TEXT, "In the later year's order, with `-` for an attribute that is not compared."),
        LINK,
        *CHANGE,
        *SHARES,
    ),
    key=(*PAIR, "state"),
)

LEVEL_CHANGES = Table(
    name="level_changes",
    scope="comparison",
    grain="One row per compared pair of years and level.",
    columns=(*YEARS, LINKED_LEVEL, LINK, *CHANGE, *SHARES),
    key=(*PAIR, "level"),
)

ORDER_CHANGES = Table(
    name="order_changes",
    scope="comparison",
    grain="One row per compared pair of years, linked or not, and attribute that both determine.",
    columns=(
        *YEARS,
        ATTRIBUTE,
        Column("from_step", INTEGER, "Its place among them on the earlier dominant path.", (1, None)),
        Column("to_step", INTEGER, "Its place on the later one.", (1, None)),
        Column(
            "from_support", DOUBLE, "Its `learning_order.support` in the earlier year.", (0, 1), nullable=True
        ),
        Column("to_support", DOUBLE, "The same in the later year.", (0, 1), nullable=True),
        Column("is_determined", BOOLEAN, "False only in comparisons from 0.1.0, for a place in doubt."),
    ),
    key=(*PAIR, "attribute"),
)

MASTERY_TREND = Table(
    name="mastery_trend",
    scope="comparison",
    grain="One row per year and determined attribute: the links from its base year, chained.",
    columns=(
        YEAR,
        ATTRIBUTE,
        BASE_YEAR,
        Column("mastery", DOUBLE, "The base year's published mastery plus `change`.", (0, 1)),
        replace(CHANGE[0], description="Since the base year; null in that year itself."),
        *CHANGE[1:],
    ),
    key=("year", "attribute"),
)

GROUP_CHANGES = Table(
    name="group_changes",
    scope="comparison",
    grain="One row per year, named and shown group, measure, and each of the four years before it.",
    columns=(
        *YEARS,
        *GROUP,
        Column("attribute", TEXT, "A determined one, for its mastery; null for mean ability.", nullable=True),
        Column(
            "verdict",
            TEXT,
            "`rose` or `fell` only if the change exceeds `margin`. The last four say why there is none.",
            values=("rose", "fell", "unclear", "unlinked", "renamed", "absent", "hidden"),
        ),
        Column("from_value", DOUBLE, "The earlier figure, on the later year's scale.", nullable=True),
        Column("to_value", DOUBLE, "The later figure, as it was published."),
        *with_interval("change", "The later less the earlier. Its interval holds the link's error."),
        Column(
            "margin",
            DOUBLE,
            "What chance could give, allowing for all of the group's rows with this `to_year`.",
            (0, None),
            nullable=True,
        ),
    ),
    key=(*PAIR, *KEY, "attribute"),
)

ABILITY_SCALES = Table(
    name="ability_scales",
    scope="comparison",
    grain="One row per year: `shift + stretch * theta` puts its abilities on the base year's scale.",
    columns=(
        YEAR,
        RUN_ID,
        BASE_YEAR,
        Column("mean", DOUBLE, "The cohort's mean ability on that scale."),
        Column("deviation", DOUBLE, "Its standard deviation there.", (0, None)),
        Column("shift", DOUBLE, "0 on the base year's standard. If null, `mean` serves.", nullable=True),
        Column("stretch", DOUBLE, "1 on that standard. If null, `deviation` serves.", nullable=True),
        Column("change", DOUBLE, "Since the base year, in its standard deviations.", nullable=True),
        Column("change_low", DOUBLE, "The lower end of its 95% interval.", nullable=True),
        Column("change_high", DOUBLE, "The upper end of that interval.", nullable=True),
    ),
    key=("year",),
)

LINKED_LEVELS = Table(
    name="linked_levels",
    scope="comparison",
    grain="One row per year and level of its base year.",
    columns=(
        YEAR,
        BASE_YEAR,
        LINKED_LEVEL,
        Column(
            "theta_from",
            DOUBLE,
            "The cut where it starts; null for the lowest, and for grades.",
            nullable=True,
        ),
        Column(
            "theta_to",
            DOUBLE,
            "The cut where the next starts; null for the highest, and for grades.",
            nullable=True,
        ),
        Column("share", DOUBLE, "Of the students, weighted.", (0, 1)),
    ),
    key=("year", "level"),
)

LINKED_ABILITIES = View(
    name="linked_abilities",
    scope="comparison",
    grain="One row per year and student, for exams with two years or more.",
    columns=(
        YEAR,
        RUN_ID,
        STUDENT_ID,
        BASE_YEAR,
        Column("theta", DOUBLE, "Ability on the base year's scale."),
        replace(LINKED_LEVEL, name="ability_level"),
    ),
    sql=f"""
        select exam, year, run_id, comparison_id, student_id, base_year, linked as theta,
               case when list_count(cuts) = 0 then own
                    else 1 + len([cut for cut in cuts if cut <= linked])::integer end
                   as ability_level
        from (
            select exam, year, run_id, comparison_id, base_year, pattern, ability_level as own,
                   coalesce(shift, mean) + coalesce(stretch, deviation) * pattern_states.theta as linked, cuts
            from pattern_states
            join pattern_levels using (exam, year, run_id, pattern)
            join ability_scales using (exam, year, run_id)
            join (select comparison_id, year, list(theta_from) as cuts from linked_levels group by all)
                using (comparison_id, year)
        )
        join {STUDENT_PATTERNS} using (exam, year, run_id, pattern)
    """,
)

COMPARISON_FINDINGS = Table(
    name="comparison_findings",
    scope="comparison",
    grain="One row per compared pair of years and thing that a reader of the comparison should know.",
    columns=(*YEARS, *(column for column in FINDINGS.columns if column.name != "step")),
)
