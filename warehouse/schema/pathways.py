"""The pathway network, its major pathways, and how firmly the data fix them."""

from dataclasses import replace

from warehouse.schema import (
    ATTRIBUTE,
    BIGINT,
    BOOLEAN,
    DOUBLE,
    INTEGER,
    ITEM,
    ITEM_STEP,
    STATE,
    TEXT,
    Column,
    Table,
    View,
    count,
)
from warehouse.schema.declarations import share
from warehouse.schema.diagnoses import TOTAL_SCORE

PATHWAY = Column("pathway", INTEGER, "1 is the dominant path, 2 the runner-up, then the others.", (1, None))
STEP = Column("step", INTEGER, "Attributes mastered so far, from 0.", bounds=(0, None))
GAINED = replace(ATTRIBUTE, description="The attribute gained at this step; null at step 0.", nullable=True)
STUDENTS_IN = Column("students", DOUBLE, "Expected students in the state, or as `counts` says.", (0, None))
MAP_STUDENTS = count("map_students", "Students whose most probable state it is.")
MEAN_THETA = Column("theta", DOUBLE, "Their mean ability; null if the state is empty.", nullable=True)
NEXT_ATTRIBUTE = Column(
    "next_attribute", TEXT, "The first determined one on the most travelled route on, if any.", nullable=True
)
SPLINTER_SKILLS = Column(
    "splinter_skills", TEXT, "Attributes held without most that usually precede them, if any.", nullable=True
)
SUPPORT = share(
    "support", "Share of posterior draws whose dominant path takes this step; null at step 0.", True
)
RESTS_ON = Column(
    "rests_on",
    TEXT,
    "An attribute that the answers do not determine: support stops at 0.5.",
    nullable=True,
)

PATHWAY_STATES = Table(
    name="pathway_states",
    grain="One row per run and permitted state: the nodes of the network are the frequent and dominant ones.",
    columns=(
        STATE,
        STEP,
        STUDENTS_IN,
        MAP_STUDENTS,
        MEAN_THETA,
        Column("is_frequent", BOOLEAN, "Whether it is among the fewest states that reach `coverage`."),
        Column("is_dominant", BOOLEAN, "Whether it is on the dominant path."),
        NEXT_ATTRIBUTE,
        SPLINTER_SKILLS,
    ),
    key=("state",),
)

PATHWAY_EDGES = Table(
    name="pathway_edges",
    grain="One row per run and gain of one attribute between frequent states, or over a bridge.",
    columns=(
        replace(STATE, name="from_state"),
        replace(STATE, name="to_state"),
        replace(ATTRIBUTE, description="The attribute gained."),
        Column("is_dominant", BOOLEAN, "Whether the dominant path takes it."),
        Column("is_bridge", BOOLEAN, "Whether one of its ends is a rare state."),
    ),
    key=("from_state", "to_state"),
)

PATHWAY_ROUTES = Table(
    name="pathway_routes",
    grain="One row per run, major pathway and step. `pathway_steps` adds the figures.",
    columns=(PATHWAY, STEP, STATE, GAINED),
    key=("pathway", "step"),
)

STEP_SUPPORT = Table(
    name="step_support",
    grain="One row per run, major pathway and step after its first state.",
    columns=(PATHWAY, STEP, replace(SUPPORT, nullable=False), RESTS_ON),
    key=("pathway", "step"),
)

ALONG_A_PATH = (
    STEP,
    STATE,
    GAINED,
    STUDENTS_IN,
    MAP_STUDENTS,
    MEAN_THETA,
    Column("is_bridge", BOOLEAN, "Whether it is a rare state that closes a gap between frequent ones."),
    SUPPORT,
    RESTS_ON,
)

PATHWAY_STEPS = View(
    name="pathway_steps",
    grain="One row per run, major pathway and state along it.",
    columns=(PATHWAY, *ALONG_A_PATH),
    sql="""
        select *, not is_frequent as is_bridge
        from pathway_routes
        join pathway_states using (exam, year, run_id, step, state)
        left join step_support using (exam, year, run_id, pathway, step)
        order by exam, year, run_id, pathway, step
    """,
)

DOMINANT_PATH = View(
    name="dominant_path",
    grain="One row per run and state on the route, from no attribute to all, that holds the most students.",
    columns=ALONG_A_PATH,
    sql="select * from pathway_steps where pathway = 1 order by exam, year, run_id, step",
)

LEARNING_ORDER = Table(
    name="learning_order",
    grain="One row per run and attribute: the order of learning, as far as the answers determine it.",
    columns=(
        ATTRIBUTE,
        Column(
            "place",
            INTEGER,
            "Among the determined attributes, from 1; null for the others.",
            (1, None),
            nullable=True,
        ),
        share("support", "The probability that it comes after just the same determined attributes.", True),
        Column(
            "earliest",
            INTEGER,
            "The first place among the determined ones that it could take.",
            (1, None),
            nullable=True,
        ),
        Column("latest", INTEGER, "The last. The two span 95% of the posterior.", (1, None), nullable=True),
    ),
    key=("attribute",),
)

PATHWAYS = Table(
    name="pathways",
    grain="One row per run and major pathway.",
    columns=(
        PATHWAY,
        Column("role", TEXT, "Its standing.", values=("dominant", "runner-up", "alternative")),
        Column("attributes", TEXT, "The attributes, in the order in which it gains them."),
        replace(STUDENTS_IN, description="Students on its states; pathways share some."),
        share("support", "Share of posterior draws in which it is the dominant path."),
        RESTS_ON,
    ),
    key=("pathway",),
)

SPLIT_HALF = Table(
    name="split_half",
    grain="One row per run, random half of the cohort and step of that half's own dominant path.",
    columns=(
        Column("half", INTEGER, "1 or 2.", bounds=(1, 2)),
        STEP,
        STATE,
        GAINED,
        replace(STUDENTS_IN, description="The half's expected students in the state."),
        Column("agrees", BOOLEAN, "Whether the whole cohort's dominant path has the same state here."),
        Column("converged", BOOLEAN, "Whether the half's fit converged."),
    ),
    key=("half", "step"),
)

PATHWAY_ITEMS = Table(
    name="pathway_items",
    grain="One row per run with `irt_per_pathway`, major pathway and item: the pathway's own 2PL.",
    columns=(
        PATHWAY,
        ITEM,
        Column("discrimination", DOUBLE, "The slope, on the pathway's scale."),
        Column("difficulty", DOUBLE, "The ability at which half of the pathway's students succeed."),
        Column("converged", BOOLEAN, "Whether the pathway's fit converged."),
        ITEM_STEP,
    ),
    key=("pathway", "item", "step"),
)

PATHWAY_ABILITIES = Table(
    name="pathway_abilities",
    grain="One row per run with `irt_per_pathway`, major pathway and state along it.",
    columns=(
        PATHWAY,
        STEP,
        STATE,
        replace(
            MEAN_THETA, description="Mean ability on the pathway's own scale; null if the state is empty."
        ),
    ),
    key=("pathway", "step"),
)

SCORE_SPREAD = Table(
    name="score_spread",
    grain="One row per run and total score: how varied the most probable states of its students are.",
    columns=(
        TOTAL_SCORE,
        Column("students", BIGINT, "Students with this score, unweighted.", bounds=(1, None)),
        Column("states", INTEGER, "Different states among them.", bounds=(1, None)),
        Column("effective_states", DOUBLE, "1 / the sum of the states' squared shares.", bounds=(0, None)),
        Column("commonest_state", TEXT, "With `-` for each undetermined attribute."),
        share("commonest_share", "The share of them in that state."),
    ),
    key=("total_score",),
)

SCORE_STATES = View(
    name="score_states",
    grain="One row per run, total score and most probable state.",
    columns=(TOTAL_SCORE, STATE, Column("students", BIGINT, "Students with both, unweighted.", (1, None))),
    sql="""
        select exam, year, run_id, total_score, state, sum(students)::bigint as students
        from pattern_states join patterns using (exam, year, run_id, pattern)
        where state is not null
        group by all
    """,
)
