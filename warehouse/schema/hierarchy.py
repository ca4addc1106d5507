"""The attribute hierarchy: as stated, as the data bear it out, and the diagnosis that follows from it."""

from dataclasses import replace

from warehouse.schema import (
    ATTRIBUTE,
    BIGINT,
    BOOLEAN,
    DOUBLE,
    INTEGER,
    ITEM,
    PATTERN,
    STATE,
    STUDENT_ID,
    TEXT,
    Column,
    Table,
    View,
)

PREREQUISITE = Column("prerequisite", TEXT, "The attribute that must come first.")


def _hci(name: str, description: str) -> Column:
    return Column(name, DOUBLE, description, bounds=(-1, 1), nullable=True)


def _share(name: str, description: str, nullable: bool = False) -> Column:
    return Column(name, DOUBLE, description, bounds=(0, 1), nullable=nullable)


HIERARCHY_EDGES = Table(
    name="hierarchy_edges",
    grain="One row per run and link of the stated hierarchy: the adjacency matrix.",
    columns=(PREREQUISITE, ATTRIBUTE),
    key=("prerequisite", "attribute"),
)

PREREQUISITES = Table(
    name="prerequisites",
    grain="One row per run and ordered pair of attributes: does the second need the first?",
    columns=(
        PREREQUISITE,
        ATTRIBUTE,
        Column("is_stated", BOOLEAN, "Whether the stated hierarchy says so, directly or not: the matrix R."),
        Column("is_proposed", BOOLEAN, "Whether it is a direct link of the hierarchy that the data propose."),
        _share("exceptions", "Share of students who master the attribute without the prerequisite."),
        Column(
            "strength",
            DOUBLE,
            "Loevinger's H: 1 with no exceptions, 0 with as many as by chance. Null if mastery does not vary.",
            bounds=(None, 1),
            nullable=True,
        ),
    ),
    key=("prerequisite", "attribute"),
)

HIERARCHY_STATES = Table(
    name="hierarchy_states",
    grain="One row per run and state that the stated hierarchy permits: the matrices Qr and E.",
    columns=(
        STATE,
        Column("expected_answers", TEXT, "Its scores without slips or guesses, in the order of `items`."),
        Column("items", INTEGER, "Items that need just these attributes, prerequisites included.", (0, None)),
        Column("is_essential", BOOLEAN, "Whether it is one attribute and its prerequisites: a column of R."),
    ),
    key=("state",),
)

HIERARCHY_TESTS = Table(
    name="hierarchy_tests",
    grain="One row per run and stated or proposed hierarchy: G-DINA on its states against G-DINA on all.",
    columns=(
        Column("source", TEXT, "Where the hierarchy came from.", values=("stated", "proposed")),
        Column("students", BIGINT, "Students in both fits; a proposal uses a sample.", bounds=(1, None)),
        Column("states", INTEGER, "States that it permits.", bounds=(1, None)),
        Column("deviance", DOUBLE, "Of the fit under the hierarchy.", nullable=True),
        Column("n_parameters", INTEGER, "Of the fit under the hierarchy.", nullable=True),
        Column("likelihood_ratio", DOUBLE, "The deviance that the hierarchy adds.", (0, None), nullable=True),
        Column("df", INTEGER, "The parameters that it saves.", bounds=(0, None), nullable=True),
        _share("p_value", "From chi-square, and only a guide: the null lies on a boundary.", nullable=True),
        Column("bic_change", DOUBLE, "Its BIC less the unrestricted fit's.", nullable=True),
        _share("outside", "Share of students in forbidden states, in the unrestricted fit.", nullable=True),
        Column("is_supported", BOOLEAN, "Whether BIC prefers the hierarchy.", nullable=True),
        Column("converged", BOOLEAN, "Whether both fits converged.", nullable=True),
        Column("reason", TEXT, "Why it was not tested.", nullable=True),
    ),
    key=("source",),
)

CONSISTENCY = (
    _hci("hci", "Hierarchy consistency index: 1 - 2 * misfits / comparisons. Null with no comparison."),
    Column(
        "comparisons", INTEGER, "Pairs of a right answer and an answered item that needs no more.", (0, None)
    ),
    Column("misfits", INTEGER, "Those pairs in which the second item was answered wrongly.", (0, None)),
)

PATTERN_HCI = Table(
    name="pattern_hci",
    grain="One row per run with a hierarchy and distinct row of scores.",
    columns=(PATTERN, *CONSISTENCY),
    key=("pattern",),
)

AHM_FIT = View(
    name="ahm_fit",
    grain="One row per run with a hierarchy and student: how well their answers follow it.",
    columns=(STUDENT_ID, *CONSISTENCY),
    sql="""
        select exam, year, run_id, student_id, hci, comparisons, misfits
        from students join pattern_hci using (exam, year, run_id, pattern)
    """,
)

AHM_SUMMARY = Table(
    name="ahm_summary",
    grain="One row per run with a hierarchy.",
    columns=(
        _hci("mean_hci", "The mean over students who have an HCI; null if nobody has."),
        _hci("predicted_hci", "The mean that the fitted model gives, with its slips and guesses."),
        Column("students_without_hci", BIGINT, "Students with no comparison.", bounds=(0, None)),
        Column("training", TEXT, "The patterns that the network learned.", values=("noisy", "expected")),
        Column("seed", BIGINT, "The seed of the network and of the simulations.", bounds=(0, None)),
        _share(
            "agreement", "Share of attributes on which network and posterior fall on the same side of 0.5."
        ),
    ),
)

AHM_MISFITS = Table(
    name="ahm_misfits",
    grain="One row per run and each of the 100 item pairs with the most misfits.",
    columns=(
        replace(ITEM, description="The item that was answered rightly."),
        Column("easier_item", TEXT, "The item that needs no more, and was answered wrongly."),
        Column("misfits", DOUBLE, "Students who did so, weighted.", bounds=(0, None)),
        _share("share", "Their share of all misfits."),
        _share("rate", "Their share of those who got the first item right and answered the second."),
        _share("predicted_rate", "The rate that the fitted model gives."),
    ),
    key=("item", "easier_item"),
)

AHM_NETWORK = Table(
    name="ahm_network",
    grain="One row per run and weight of the neural network: enough to reproduce `ahm_mastery`.",
    columns=(
        Column("part", TEXT, "The array that the weight is in.", values=("centres", "hidden", "output")),
        Column(
            "source", INTEGER, "Its row: an item or a hidden unit, from 0. The last is the bias.", (0, None)
        ),
        Column("target", INTEGER, "Its column: a hidden unit or an attribute, from 0.", bounds=(0, None)),
        Column("weight", DOUBLE, "Its value."),
    ),
    key=("part", "source", "target"),
)
