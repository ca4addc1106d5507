"""The same students over several sittings. `exam` is the name that they are followed under."""

from warehouse.schema import (
    ATTRIBUTE,
    BIGINT,
    BOOLEAN,
    DOUBLE,
    INTEGER,
    ITEM,
    REASON,
    STUDENT_ID,
    TEXT,
    YEAR,
    AddedColumn,
    Column,
    Table,
    count,
    with_interval,
)
from warehouse.schema.declarations import statistic

GROWTH = "growth"
# What a verdict says of the earlier sitting and of the later: 1 for held, -1 for lacking, or else 0
SIDES = {
    "gained": (-1, 1),
    "kept": (1, 1),
    "lost": (1, -1),
    "not_yet": (-1, -1),
    "held": (0, 1),
    "lacking": (0, -1),
    "unclear": (0, 0),
}
VERDICTS = (*SIDES, "undetermined", "not_tested")
OUTCOMES = ("confirmed", "contradicted", "unclear", "assumed")
SHARE, DIFFERENCE = (0, 1), (-1, 1)

SITTING = Column("sitting", TEXT, "Its label: whichever of exam, year and sitting tell it from the others.")
GROUP_NAME = Column("group_name", TEXT, "Its value at the student's latest sitting.", nullable=True)
BETWEEN = (
    Column("from_sitting", TEXT, "The earlier sitting."),
    Column("to_sitting", TEXT, "The later one."),
    Column("to_year", INTEGER, "The later one's year."),
)


GROWTH_SITTINGS = Table(
    name="growth_sittings",
    scope=GROWTH,
    grain="One row per sitting followed: who was matched, and how those who left differ.",
    columns=(
        SITTING,
        Column("position", INTEGER, "Its place in time, from 1.", (1, None)),
        YEAR,
        Column("sat_exam", TEXT, "The `exam` of its run."),
        Column("sat_run_id", TEXT, "Its run."),
        count("students", "Students who sat it."),
        count("matched", "Those of them who sat an earlier one too. The others joined here."),
        count("leavers", "Those who sat no later one; 0 at the last."),
        statistic("leavers_score", "Their mean share of the marks here; null if they or the others are few."),
        statistic("stayers_score", "That of the others."),
    ),
    key=("sitting",),
    required=True,
)

GROWTH_FIT = Table(
    name="growth_fit",
    scope=GROWTH,
    grain="One row per growth: the maximum likelihood with free moves, and the model that is reported.",
    columns=(
        *BETWEEN,
        count("students", "Students who sat any sitting."),
        Column(
            "deviance", DOUBLE, "At the discrete maximum, with every move free.", (0, None), nullable=True
        ),
        Column("n_parameters", BIGINT, "Of that model.", (0, None), nullable=True),
        Column("converged", BOOLEAN, "Whether its best start converged.", nullable=True),
        Column(
            "reported_deviance",
            DOUBLE,
            "At the reported model's means; null if it is graded.",
            (0, None),
            nullable=True,
        ),
        AddedColumn(
            "mastery_model",
            TEXT,
            "The model of the skills that is reported; null if none could be fitted.",
            values=("graded", "discrete"),
            nullable=True,
            formerly="discrete",
        ),
        *(
            AddedColumn(**vars(each))
            for each in with_interval("ability_change", "As in `ability_growth`, from the first to the last.")
        ),
        *REASON,
    ),
    required=True,
)

ABILITY_GROWTH = Table(
    name="ability_growth",
    scope=GROWTH,
    grain="One row per pair of consecutive sittings: for everyone, and for each group shown.",
    columns=(
        Column("grouped_by", TEXT, "The column of the response file; null for everyone.", nullable=True),
        GROUP_NAME,
        count("students", "Those who sat both."),
        *BETWEEN,
        *with_interval("change", "The change in mean ability, in the first sitting's standard deviations."),
        *REASON,
    ),
    key=("grouped_by", "group_name", "from_sitting"),
)

STUDENT_ABILITY_GROWTH = Table(
    name="student_ability_growth",
    scope=GROWTH,
    grain="One row per student, sitting that they sat and the next that they sat, where the two are linked.",
    columns=(
        STUDENT_ID,
        *BETWEEN,
        *with_interval(
            "change", "The change by their own answers alone, in the first sitting's standard deviations."
        ),
    ),
    key=("student_id", "from_sitting"),
)

GROWTH_ANCHORS = Table(
    name="growth_anchors",
    scope=GROWTH,
    grain="One row per sitting and declared anchor that an earlier sitting has too.",
    columns=(
        *BETWEEN,
        ITEM,
        Column("from_item", TEXT, "Its name at the earlier sitting."),
        Column("has_drifted", BOOLEAN, "Whether it changed; null if it cannot be compared.", nullable=True),
        Column("is_used", BOOLEAN, "Whether it has the same parameters at both."),
    ),
    key=("to_sitting", "item"),
)

SITTING_MASTERY = Table(
    name="sitting_mastery",
    scope=GROWTH,
    grain="One row per sitting and attribute, for all students followed, those who missed it too.",
    columns=(SITTING, YEAR, ATTRIBUTE, *with_interval("mastery", "The share who hold it.", SHARE), *REASON),
    key=("sitting", "attribute"),
)

_TRANSITION = (
    *BETWEEN,
    ATTRIBUTE,
    *with_interval("gain", "The chance of holding it afterwards, for a student who lacked it.", SHARE),
    *with_interval("loss", "The chance of lacking it afterwards, for a student who held it.", SHARE),
    *with_interval("change", "The change in the share who hold it.", DIFFERENCE),
)

ATTRIBUTE_TRANSITIONS = Table(
    name="attribute_transitions",
    scope=GROWTH,
    grain="One row per pair of consecutive sittings and attribute.",
    columns=(
        *_TRANSITION,
        Column(
            "direction",
            TEXT,
            "What can be claimed, allowing for the number of rows.",
            values=("growth", "decline", "unclear"),
            nullable=True,
        ),
        *REASON,
    ),
    key=("from_sitting", "attribute"),
)

GROUP_TRANSITIONS = Table(
    name="group_transitions",
    scope=GROWTH,
    grain="One row per group shown, pair of consecutive sittings and attribute whose growth is measured.",
    columns=(
        Column("grouped_by", TEXT, "The column of the response file."),
        GROUP_NAME,
        count("students", "Those of the group who sat both."),
        *_TRANSITION,
    ),
    key=("grouped_by", "group_name", "from_sitting", "attribute"),
)

STATE_MOVES = Table(
    name="state_moves",
    scope=GROWTH,
    grain="One row per pair of consecutive sittings and common move between states, staying put too.",
    columns=(
        *BETWEEN,
        Column("from_state", TEXT, "A digit per attribute, in `sitting_mastery`'s order; - if unmeasured."),
        Column("to_state", TEXT, "Likewise."),
        statistic("share", "The share of all students who make this move."),
        statistic("chance", "The share of those in `from_state` who make it."),
    ),
    key=("from_sitting", "from_state", "to_state"),
)

PATHWAY_TESTS = Table(
    name="pathway_tests",
    scope=GROWTH,
    grain="One row per step of the order of learning that the first sitting suggested, over all sittings.",
    columns=(
        *BETWEEN,
        Column("earlier", TEXT, "An attribute."),
        Column("later", TEXT, "The next measured one in that order."),
        statistic("gain_with", "The chance of gaining the later one, for those who hold the earlier."),
        statistic("gain_without", "For those who lack it."),
        *with_interval("advantage", "`gain_with` less `gain_without`.", DIFFERENCE),
        Column("helps", TEXT, "Whether it is above 0. `assumed` is by the hierarchy.", values=OUTCOMES),
        *with_interval(
            "in_order", "Of those who lacked both and gained one, the share who gained the earlier.", SHARE
        ),
        Column("comes_first", TEXT, "Whether that is above a half.", values=OUTCOMES),
    ),
    key=("earlier",),
)

STUDENT_GROWTH = Table(
    name="student_growth",
    scope=GROWTH,
    grain="One row per student, pair of consecutive sittings from their first to their last, and attribute.",
    columns=(
        STUDENT_ID,
        *BETWEEN,
        ATTRIBUTE,
        statistic(
            "probability_gained", "The probability that they lacked it and now hold it; null if unmeasured."
        ),
        statistic("probability_lost", "The reverse."),
        statistic("probability_held", "The probability that they hold it after, given every sitting."),
        Column(
            "verdict",
            TEXT,
            "What changed; `held` or `lacking` if only the later sitting is clear; or why nothing is said.",
            values=VERDICTS,
        ),
    ),
    key=("student_id", "from_sitting", "attribute"),
)
