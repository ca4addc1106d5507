"""The fitted models, and their item parameters."""

from dataclasses import replace

from warehouse.schema import ATTRIBUTE, BOOLEAN, DOUBLE, INTEGER, ITEM, ITEM_STEP, TEXT, Column, Table

ITEM_MODELS = ("DINA", "DINO", "ACDM", "LLM", "RRUM", "GDINA", "LCDM")
MODEL = Column("model", TEXT, "The model.", values=(*ITEM_MODELS, "mixed"))
DEVIANCE = Column("deviance", DOUBLE, "Minus twice the log-likelihood.", bounds=(0, None))
FIT_COLUMNS = (
    DEVIANCE,
    Column("n_parameters", INTEGER, "Estimated parameters.", bounds=(1, None)),
    Column("aic", DOUBLE, "Akaike's information criterion."),
    Column("bic", DOUBLE, "The Bayesian information criterion."),
    Column("converged", BOOLEAN, "False if the fit stopped short of a maximum, or its chain did not mix."),
)

MODEL_FITS = Table(
    name="model_fits",
    grain="One row per run and candidate model, fitted without constraints. LCDM is G-DINA in logits.",
    columns=(MODEL, *FIT_COLUMNS, Column("is_selected", BOOLEAN, "True of the one with the lowest BIC.")),
    key=("model",),
)

DIAGNOSTIC_FIT = Table(
    name="diagnostic_fit",
    grain="One row per run: the model that diagnoses the students, at its posterior means.",
    columns=(MODEL, *FIT_COLUMNS),
)

ITEM_FITS = Table(
    name="item_models",
    grain="One row per run, item and step, in the fit that diagnoses the students.",
    columns=(
        ITEM,
        replace(MODEL, values=ITEM_MODELS),
        Column("guess", DOUBLE, "Success of students who hold the fewest of its attributes.", (0, 1)),
        Column("slip", DOUBLE, "Failure of students who hold the most of them.", (0, 1)),
        Column("is_bent", BOOLEAN, "Whether monotonicity stopped an attribute from lowering its success."),
        ITEM_STEP,
        Column("mark_from", DOUBLE, "The least mark that passes the step."),
        Column("required", TEXT, "The attributes that it needs, written like a state.", nullable=True),
    ),
    key=("item", "step"),
)

ITEM_PROBABILITIES = Table(
    name="item_probabilities",
    grain="One row per run, item, step and combination of its attributes, in the diagnostic fit.",
    columns=(
        ITEM,
        Column("held", TEXT, "Which of the item's required attributes are held, as 0s and 1s in order."),
        Column(
            "probability", DOUBLE, "Of passing the step, once reached: its posterior mean.", bounds=(0, 1)
        ),
        Column("expected_students", DOUBLE, "Students in the cohort with this combination.", (0, None)),
        ITEM_STEP,
    ),
    key=("item", "step", "held"),
)

ITEM_EFFECTS = Table(
    name="item_effects",
    grain="One row per run, item, step and effect: the G-DINA candidate in its LCDM form.",
    columns=(
        ITEM,
        Column("effect", TEXT, "`intercept`, an attribute, or several joined by ` * `."),
        Column("degree", INTEGER, "How many attributes the effect involves.", bounds=(0, None)),
        Column("logit", DOUBLE, "What it adds to the log odds of a right answer."),
        ITEM_STEP,
    ),
)

ATTRIBUTE_CURVES = Table(
    name="attribute_curves",
    grain="One row per run and attribute, under a higher-order structure: mastery as a curve in one ability.",
    columns=(
        ATTRIBUTE,
        Column("slope", DOUBLE, "The rise in the log odds of mastery per standard deviation of ability."),
        Column("intercept", DOUBLE, "The log odds of mastery at average ability."),
    ),
    key=("attribute",),
)

ABILITY_FIT = Table(
    name="ability_fit",
    grain="One row per run: the model of ability. It is the 2PL, or with marks its partial credit form.",
    columns=FIT_COLUMNS,
    required=True,
)

ABILITY_ITEMS = Table(
    name="ability_items",
    grain="One row per run, item and step of the 2PL. Both are null where all students gave the same score.",
    columns=(
        ITEM,
        Column("discrimination", DOUBLE, "The slope, in logits per unit of ability.", nullable=True),
        Column("difficulty", DOUBLE, "The ability at which half answer rightly.", nullable=True),
        ITEM_STEP,
    ),
    key=("item", "step"),
    required=True,
)
