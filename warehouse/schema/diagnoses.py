"""What the models say about each row of answers, each state and the cohort."""

from dataclasses import replace

from warehouse.schema import (
    ATTRIBUTE,
    BOOLEAN,
    DOUBLE,
    PATTERN,
    STATE,
    STUDENT_ID,
    TEXT,
    AddedColumn,
    Column,
    Table,
    View,
    count,
)
from warehouse.schema.inputs import STUDENT_PATTERNS

TOTAL_SCORE = Column("total_score", DOUBLE, "The total of the marks.")
THETA = Column(
    "theta",
    DOUBLE,
    "Ability (EAP), by the 2PL or its partial credit form; standard normal in the year that set the scale.",
)
THETA_SE = Column("theta_se", DOUBLE, "The posterior standard deviation of `theta`.", bounds=(0, None))
PROBABILITY = Column("probability", DOUBLE, "The posterior probability of mastery.", bounds=(0, 1))
BAND = Column(
    "band",
    TEXT,
    "The verdict. By the probability to two places: up to 0.35 non-mastery, up to 0.70 partial (not clear "
    "yet), then mastery. It is withheld as `undetermined` where the answers do not determine the attribute, "
    "and for a misfit; as `not_tested` where none of the student's items needs it.",
    values=("non-mastery", "partial", "mastery", "undetermined", "not_tested"),
)
SKILL_SCORE = (
    AddedColumn(
        "skill_score",
        DOUBLE,
        "How far the skill is held (EAP). A graded one is about standard normal in the year that set the "
        "standard; a discrete one is -1 if lacked and 1 if held. Null in runs from before 0.4.0.",
        nullable=True,
    ),
    AddedColumn(
        "skill_score_error",
        DOUBLE,
        "The posterior standard deviation of `skill_score`.",
        (0, None),
        nullable=True,
    ),
)
DIAGNOSIS = (
    replace(STATE, description=f"{STATE.description} Null without a Q-matrix.", nullable=True),
    Column("state_probability", DOUBLE, "The posterior probability of that state.", (0, 1), nullable=True),
    TOTAL_SCORE,
    THETA,
    THETA_SE,
)
ADVICE = (
    Column(
        "next_attribute",
        TEXT,
        "The first in `learning_order` that they likely lack, or else that is not clearly mastered. "
        "If no order can be concluded: the only one that they lack, or else the only unclear one.",
        nullable=True,
    ),
    Column(
        "splinter_skills",
        TEXT,
        "Attributes held without most that usually precede them, if any. Null without a clear order.",
        nullable=True,
    ),
    Column("max_score", DOUBLE, "The most that the items with a mark are worth.", bounds=(0, None)),
    Column(
        "is_misfit",
        BOOLEAN,
        "Whether the model cannot explain these answers; null if not tested.",
        nullable=True,
    ),
)

PATTERN_STATES = Table(
    name="pattern_states",
    grain="One row per run and distinct row of scores, with its most probable state.",
    columns=(PATTERN, *DIAGNOSIS, *ADVICE),
    key=("pattern",),
    required=True,
)

PATTERN_MASTERY = Table(
    name="pattern_mastery",
    grain="One row per run, attribute and distinct row of scores.",
    columns=(PATTERN, ATTRIBUTE, PROBABILITY, BAND, *SKILL_SCORE),
    key=("pattern", "attribute"),
)

STUDENT_MASTERY = View(
    name="student_mastery",
    grain="One row per run, student and attribute.",
    columns=(STUDENT_ID, ATTRIBUTE, PROBABILITY, BAND, *SKILL_SCORE),
    sql=f"""
        select exam, year, run_id, student_id, attribute, probability, band, skill_score, skill_score_error
        from {STUDENT_PATTERNS} join pattern_mastery using (exam, year, run_id, pattern)
    """,
)

STATE_COUNTS = Table(
    name="state_counts",
    grain="One row per run and permitted state, in the fit's order.",
    columns=(
        STATE,
        Column("share", DOUBLE, "The state's share of the cohort.", bounds=(0, 1)),
        Column("expected_students", DOUBLE, "The weighted sum of students' posteriors.", bounds=(0, None)),
        count("map_students", "Students whose most probable state it is."),
        Column("map_weight", DOUBLE, "Their weight, scaled to the number of students.", bounds=(0, None)),
        Column("theta", DOUBLE, "Mean ability, each student weighted by their posterior."),
        Column("map_theta", DOUBLE, "Mean ability of `map_students`; null without any.", nullable=True),
    ),
    key=("state",),
)

ATTRIBUTE_MASTERY = Table(
    name="attribute_mastery",
    grain="One row per run and attribute, in the Q-matrix's order.",
    columns=(
        ATTRIBUTE,
        Column("mastery", DOUBLE, "The mean of students' mastery probabilities.", bounds=(0, 1)),
        Column("mastery_low", DOUBLE, "The lower end of its 95% posterior interval.", (0, 1)),
        Column("mastery_high", DOUBLE, "The upper end.", bounds=(0, 1)),
        Column(
            "is_determined",
            BOOLEAN,
            "False if the prior, not the answers, decides it, or the skills are not distinct.",
        ),
        Column(
            "prior_part", DOUBLE, "The part of its variance that is left to the prior.", (0, 1), nullable=True
        ),
    ),
    key=("attribute",),
)

SKILL_EVIDENCE = Table(
    name="skill_evidence",
    grain="One row per run with a Q-matrix: do the answers show its skills, or just one ability?",
    columns=(
        Column("p_value", DOUBLE, "Of the Q-matrix against its own rows shuffled.", (0, 1), nullable=True),
        Column("skills_are_distinct", BOOLEAN, "If not, no attribute is determined."),
        Column(
            "answers_show", TEXT, "What the answers measure.", values=("skills", "one_ability", "nothing")
        ),
        Column("association", DOUBLE, "The items' mean correlation, in standard errors.", nullable=True),
        Column(
            "held_out_skills",
            DOUBLE,
            "Mean log-likelihood of a left-out student, by the skills.",
            nullable=True,
        ),
        Column("held_out_ability", DOUBLE, "The same by one ability.", nullable=True),
        Column("gain_error", DOUBLE, "The standard error of their difference.", (0, None), nullable=True),
        AddedColumn(
            "found_by",
            TEXT,
            "Which tests find the skills: `p_value` up to 0.05, and a held-out gain over twice `gain_error`. "
            "With only one the evidence is mixed. Null for noise, a lone attribute, and before 0.4.0.",
            values=("both", "shuffles", "held_out", "neither"),
            nullable=True,
        ),
        AddedColumn(
            "mastery_model",
            TEXT,
            "The model that diagnoses: skills are held by degrees, or each is held or lacked.",
            values=("graded", "discrete"),
            formerly="discrete",
        ),
        AddedColumn(
            "borderline_marks",
            DOUBLE,
            "The share of a skill's marks that a borderline master earns, if the board set the standard.",
            (0, 1),
            nullable=True,
        ),
    ),
)

ATTRIBUTE_CORRELATIONS = Table(
    name="attribute_correlations",
    grain="One row per run and pair of attributes.",
    columns=(
        ATTRIBUTE,
        Column("other_attribute", TEXT, "The later one in the Q-matrix."),
        Column("correlation", DOUBLE, "Tetrachoric; null if either is constant.", (-1, 1), nullable=True),
    ),
    key=("attribute", "other_attribute"),
)
