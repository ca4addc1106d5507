"""Progression levels, and each student's place among the states and levels."""

from dataclasses import replace

from warehouse.schema import (
    ATTRIBUTE,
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
from warehouse.schema.declarations import share
from warehouse.schema.design import STANDARD_LEVEL
from warehouse.schema.diagnoses import ADVICE, DIAGNOSIS
from warehouse.schema.inputs import STUDENT_PATTERNS
from warehouse.schema.pathways import MAP_STUDENTS, MEAN_THETA, STEP, STUDENTS_IN

LEVEL = Column("level", INTEGER, "The progression level, from 1.", bounds=(1, None))
PLACEMENT = (
    replace(
        LEVEL,
        description="The level of the student's cluster; `ability_level` with boundaries, or no Q-matrix.",
    ),
    replace(
        LEVEL,
        name="ability_level",
        description="The level that reports give a student: by their own `theta`, or their total.",
    ),
    share(
        "ability_level_probability",
        "The chance that their true ability lies in `ability_level`; null for a grade on totals.",
        nullable=True,
    ),
    Column(
        "cluster", TEXT, "Their own state if it is frequent, or else the nearest frequent one.", nullable=True
    ),
)

SCORE_FROM = Column(
    "score_from",
    DOUBLE,
    "Its boundary on the total score, stated or equated, if the levels are grades.",
    nullable=True,
)

LEVEL_CUTS = Table(
    name="level_cuts",
    grain="One row per run and level but the first: where it starts.",
    columns=(LEVEL, Column("theta_from", DOUBLE, "On the ability scale."), SCORE_FROM),
    key=("level",),
)

EQUATED_BOUNDARIES = Table(
    name="equated_boundaries",
    grain="One row per linked run and grade but the first: the boundary that follows from its standard's. "
    "It applies unless the study file states `boundaries`.",
    columns=(
        LEVEL,
        Column("score_from", DOUBLE, "The least total of the grade on this paper."),
        Column("unrounded", DOUBLE, "Before it was rounded; null if it was never equated.", nullable=True),
        Column(
            "standard_error", DOUBLE, "Of this year's equating, in marks; 0 for the same paper.", (0, None)
        ),
        Column("standard_year", INTEGER, "The year that it is linked to."),
        Column("standard_score_from", DOUBLE, "The boundary in that year."),
        Column("is_same_paper", BOOLEAN, "If so, the boundary is simply kept."),
    ),
    key=("level",),
)

SCORE_CONVERSIONS = Table(
    name="score_conversions",
    grain="One row per run that is graded on totals, and total: each whole one, and any other earned.",
    columns=(
        Column("total_score", DOUBLE, "On this year's paper."),
        replace(LEVEL, name="ability_level", description="The grade that it earns."),
        Column(
            "equated_total",
            DOUBLE,
            "Its worth on the paper of the year that it is linked to, if any.",
            nullable=True,
        ),
        Column(
            "standard_error", DOUBLE, "Of `equated_total`; 0 for the same paper.", (0, None), nullable=True
        ),
        replace(
            LEVEL,
            name="equated_level",
            description="The grade by `equated_boundaries`, if there are any.",
            nullable=True,
        ),
    ),
    key=("total_score",),
)

LEVELS = Table(
    name="levels",
    grain="One row per run and level.",
    columns=(
        LEVEL,
        Column("name", TEXT, "Its name in the study file, or else `Level 1` and so on."),
        Column("descriptor", TEXT, "Its descriptor in the study file.", nullable=True),
        Column("theta_from", DOUBLE, "The cut at which it starts; null for the first.", nullable=True),
        Column("theta_to", DOUBLE, "The cut at which the next starts; null for the last.", nullable=True),
        Column("attributes", TEXT, "Those that the dominant path gains within it, if any.", nullable=True),
        Column("students", DOUBLE, "Students with this `level`, weighted.", bounds=(0, None)),
        Column("ability_students", DOUBLE, "Students with this `ability_level`, weighted.", (0, None)),
        share(
            "accuracy", "The share of them whose true ability lies in it; null without any.", nullable=True
        ),
        SCORE_FROM,
    ),
    key=("level",),
    required=True,
)

PROGRESSION_LEVELS = Table(
    name="progression_levels",
    grain="One row per run and frequent state, by rising ability.",
    columns=(
        LEVEL,
        STATE,
        replace(MEAN_THETA, description="The mean ability of its students.", nullable=False),
        STUDENTS_IN,
        MAP_STUDENTS,
        Column("cluster_students", DOUBLE, "Its own and those joined from rare states, weighted.", (0, None)),
    ),
    key=("state",),
)

ATTRIBUTE_LEVELS = Table(
    name="attribute_levels",
    grain="One row per run and attribute, in the order of the dominant path.",
    columns=(
        ATTRIBUTE,
        replace(STEP, description="The step at which the dominant path gains it."),
        replace(
            LEVEL, description="That of the state reached by that step; null if undetermined.", nullable=True
        ),
        STANDARD_LEVEL,
        Column("differs", BOOLEAN, "Whether the two levels differ; null without a standard.", nullable=True),
    ),
    key=("attribute",),
)

PATTERN_LEVELS = Table(
    name="pattern_levels",
    grain="One row per run and distinct row of scores.",
    columns=(PATTERN, *PLACEMENT),
    key=("pattern",),
    required=True,
)

KNOWLEDGE_STATES = View(
    name="knowledge_states",
    grain="One row per run and student, with their most probable state.",
    columns=(STUDENT_ID, *DIAGNOSIS, *PLACEMENT, *ADVICE),
    sql=f"""
        from {STUDENT_PATTERNS}
        join pattern_states using (exam, year, run_id, pattern)
        join pattern_levels using (exam, year, run_id, pattern)
    """,
)
