"""The attribute hierarchy: as stated, and as the data bear it out."""

from warehouse.schema import (
    ATTRIBUTE,
    BIGINT,
    BOOLEAN,
    DOUBLE,
    INTEGER,
    REASON,
    STATE,
    TEXT,
    Column,
    Table,
)
from warehouse.schema.declarations import share

PREREQUISITE = Column("prerequisite", TEXT, "The attribute that must come first.")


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
        share("exceptions", "Share of students who master the attribute without the prerequisite."),
        Column(
            "strength",
            DOUBLE,
            "Loevinger's H: 1 with no exceptions, 0 with as many as by chance. Null if either is constant.",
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
        Column("students", BIGINT, "Students in both fits.", bounds=(1, None)),
        Column("states", INTEGER, "States that it permits.", bounds=(1, None)),
        Column("deviance", DOUBLE, "Of the fit under the hierarchy.", nullable=True),
        Column("n_parameters", INTEGER, "Of the fit under the hierarchy.", nullable=True),
        Column("design_effect", DOUBLE, "Of weights and clusters; 1 without them.", (0, None), nullable=True),
        Column(
            "likelihood_ratio",
            DOUBLE,
            "The deviance that it adds, over `design_effect`.",
            (0, None),
            nullable=True,
        ),
        Column("df", INTEGER, "The parameters that it saves.", bounds=(0, None), nullable=True),
        share("p_value", "From chi-square, and only a guide: the null lies on a boundary.", nullable=True),
        Column("bic_change", DOUBLE, "Its BIC less the unrestricted fit's, from that ratio.", nullable=True),
        share("outside", "Share of students in forbidden states, in the unrestricted fit.", nullable=True),
        Column("is_supported", BOOLEAN, "Whether BIC prefers it, and p is 0.01 or more.", nullable=True),
        Column("converged", BOOLEAN, "Whether both fits converged.", nullable=True),
        *REASON,
    ),
    key=("source",),
)
