"""What the models say about each row of answers, each state and the cohort."""

from warehouse.schema import (
    ATTRIBUTE,
    BIGINT,
    BOOLEAN,
    DOUBLE,
    INTEGER,
    PATTERN,
    STATE,
    STUDENT_ID,
    TEXT,
    Column,
    Table,
    View,
)

STATE_PROBABILITY = Column("state_probability", DOUBLE, "The posterior probability of that state.", (0, 1))
TOTAL_SCORE = Column("total_score", INTEGER, "Right answers.", bounds=(0, None))
THETA = Column("theta", DOUBLE, "2PL ability (EAP); the cohort's distribution is standard normal.")
THETA_SE = Column("theta_se", DOUBLE, "The posterior standard deviation of `theta`.", bounds=(0, None))
PROBABILITY = Column("probability", DOUBLE, "The posterior probability of mastery.", bounds=(0, 1))
BAND = Column(
    "band",
    TEXT,
    "The probability to two places: up to 0.35 non-mastery, up to 0.70 partial, then mastery.",
    values=("non-mastery", "partial", "mastery"),
)

PATTERN_STATES = Table(
    name="pattern_states",
    grain="One row per run and distinct row of scores, with its most probable state.",
    columns=(PATTERN, STATE, STATE_PROBABILITY, TOTAL_SCORE, THETA, THETA_SE),
    key=("pattern",),
    required=True,
)

PATTERN_MASTERY = Table(
    name="pattern_mastery",
    grain="One row per run, attribute and distinct row of scores.",
    columns=(PATTERN, ATTRIBUTE, PROBABILITY, BAND),
    key=("pattern", "attribute"),
    required=True,
)

STUDENT_MASTERY = View(
    name="student_mastery",
    grain="One row per run, student and attribute.",
    columns=(STUDENT_ID, ATTRIBUTE, PROBABILITY, BAND),
    sql="""
        select exam, year, run_id, student_id, attribute, probability, band
        from students join pattern_mastery using (exam, year, run_id, pattern)
    """,
)

STATE_COUNTS = Table(
    name="state_counts",
    grain="One row per run and permitted state, in the fit's order.",
    columns=(
        STATE,
        Column("share", DOUBLE, "The state's share of the cohort.", bounds=(0, 1)),
        Column("expected_students", DOUBLE, "The weighted sum of students' posteriors.", bounds=(0, None)),
        Column("map_students", BIGINT, "Students whose most probable state it is.", bounds=(0, None)),
        Column("map_weight", DOUBLE, "Their weight, scaled to the number of students.", bounds=(0, None)),
        Column("theta", DOUBLE, "Mean ability, each student weighted by their posterior."),
        Column("map_theta", DOUBLE, "Mean ability of `map_students`; null without any.", nullable=True),
    ),
    key=("state",),
    required=True,
)

ATTRIBUTE_MASTERY = Table(
    name="attribute_mastery",
    grain="One row per run and attribute, in the Q-matrix's order.",
    columns=(
        ATTRIBUTE,
        Column("mastery", DOUBLE, "The mean of students' mastery probabilities.", bounds=(0, 1)),
        Column("mastery_low", DOUBLE, "The lower end of its 95% profile-likelihood interval.", (0, 1)),
        Column("mastery_high", DOUBLE, "The upper end.", bounds=(0, 1)),
        Column(
            "is_determined",
            BOOLEAN,
            "False if neither the Q-matrix nor the answers settle it: only the interval then means anything.",
        ),
    ),
    key=("attribute",),
    required=True,
)
