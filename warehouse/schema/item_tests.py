"""Each item's probabilities and their standard errors, its Wald tests, and its row of the Q-matrix."""

from warehouse.schema import BOOLEAN, DOUBLE, INTEGER, ITEM, ITEM_STEP, REASON, TEXT, Column, Table
from warehouse.schema.declarations import AddedColumn, statistic

REDUCED = ("DINA", "DINO", "ACDM", "LLM", "RRUM")


PROBABILITY_COLUMNS = (
    ITEM,
    Column("model", TEXT, "The item's model in this fit."),
    Column(
        "held", TEXT, "Its required attributes, in order: 10 holds the first of two and lacks the second."
    ),
    Column("share", DOUBLE, "Share of the students who hold just these.", bounds=(0, 1)),
    Column("probability", DOUBLE, "Their probability of passing the step, once reached.", bounds=(0, 1)),
    statistic("standard_error", "Its posterior SD, or its standard error where the answers determine that."),
    *REASON,
    ITEM_STEP,
)

ITEM_STANDARD_ERRORS = Table(
    name="item_standard_errors",
    grain="One row per run, item, step and combination of its attributes, in the diagnostic fit.",
    columns=PROBABILITY_COLUMNS,
    key=("item", "step", "held"),
)

SATURATED_PROBABILITIES = Table(
    name="saturated_probabilities",
    grain="One row per run, item, step and combination of its attributes, in the fit behind `wald_tests`.",
    columns=PROBABILITY_COLUMNS,
    key=("item", "step", "held"),
)

WALD_TESTS = Table(
    name="wald_tests",
    grain="One row per run, item and step with several attributes, and reduced model, tested against G-DINA.",
    columns=(
        ITEM,
        Column("model", TEXT, "The reduced model.", values=REDUCED),
        statistic("statistic", "Wald's statistic.", high=None),
        Column("df", INTEGER, "Restrictions that the answers can test.", bounds=(1, None), nullable=True),
        statistic("p_value", "Unadjusted. A small one rejects the reduced model."),
        statistic("plain_p_value", "With the variance at the estimate. A chosen model passes this too."),
        *REASON,
        ITEM_STEP,
    ),
    key=("item", "step", "model"),
)

WALD_CHOICES = Table(
    name="wald_choices",
    grain="One row per run, item and step: the model that the Wald tests chose for it, for the mixed model.",
    columns=(
        ITEM,
        Column("n_attributes", INTEGER, "Attributes that it requires.", bounds=(1, None)),
        Column("model", TEXT, "The chosen model.", values=(*REDUCED, "GDINA")),
        statistic("p_value", "That of the chosen model; null for G-DINA, which is not tested."),
        ITEM_STEP,
    ),
    key=("item", "step"),
)

QMATRIX_SUGGESTIONS = Table(
    name="qmatrix_suggestions",
    grain="One row per run and row of the Q-matrix: the attributes that its answers suggest.",
    columns=(
        ITEM,
        Column("stated", TEXT, "Its row of the Q-matrix, written like a state."),
        Column(
            "suggested",
            TEXT,
            "The row that the answers support, which the diagnosis used unless `stated_pvaf` is set.",
        ),
        Column("is_changed", BOOLEAN, "Whether the two differ."),
        Column("added", TEXT, "Attributes in the suggested row alone.", nullable=True),
        Column("removed", TEXT, "Attributes in the stated row alone.", nullable=True),
        statistic(
            "stated_pvaf",
            "In old runs, the share of the variance in success between states that the stated row explains.",
        ),
        statistic("suggested_pvaf", "The same for the suggested row."),
        Column("is_material", BOOLEAN, "Whether the change deserves a review. All do, except in old runs."),
        AddedColumn(
            "certainty",
            DOUBLE,
            "The probability of the row's least sure change, or without any, of its least sure cell.",
            (0, 1),
            nullable=True,
        ),
        *REASON,
        Column(
            "step", INTEGER, "The item's step, if the Q-matrix has a row for each.", (1, None), nullable=True
        ),
    ),
    key=("item", "step"),
)
