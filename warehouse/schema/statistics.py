"""How well each model fits, how reliable the diagnosis is, and classical item statistics."""

from dataclasses import replace

from warehouse.schema import (
    ATTRIBUTE,
    BIGINT,
    DOUBLE,
    INTEGER,
    ITEM,
    REASON,
    TEXT,
    AddedColumn,
    Column,
    Table,
    View,
    count,
)
from warehouse.schema.declarations import statistic
from warehouse.schema.models import MODEL_FITS

MOST_ITEMS_FOR_ALL_PAIRS = 300  # by judgement: the number of pairs grows with the square of the items
MODEL = Column(
    "model", TEXT, "A candidate in `model_fits`, or `diagnostic`: the fit that diagnoses students."
)

ABSOLUTE_FIT = Table(
    name="absolute_fit",
    grain="One row per run and model.",
    columns=(
        MODEL,
        statistic("m2", "M2, on the share right for each item and pair, over its design effect.", high=None),
        Column("m2_df", INTEGER, "Its degrees of freedom.", bounds=(1, None), nullable=True),
        statistic("m2_p_value", "Its p-value. A large cohort rejects nearly any model."),
        statistic("rmsea2", "The RMSEA from M2.", high=None),
        statistic(
            "srmsr",
            "Root mean square of the residual correlations of item pairs that share no passage.",
            high=2,
        ),
        statistic("chance_srmsr", "About the SRMSR that sampling error alone gives."),
        Column("mean_item_rmsea", DOUBLE, "The mean of `item_fit.rmsea`.", bounds=(0, 1)),
        Column("misfitting_pairs", INTEGER, "Item pairs with an adjusted p under 0.05.", bounds=(0, None)),
        *REASON,
    ),
    key=("model",),
)

MODEL_COMPARISON = View(
    name="model_comparison",
    grain="One row per run and candidate model: its relative and its absolute fit.",
    columns=(*MODEL_FITS.columns, *ABSOLUTE_FIT.columns[1:]),
    sql="select * from model_fits join absolute_fit using (exam, year, run_id, model)",
)

ITEM_FIT = Table(
    name="item_fit",
    grain="One row per run, model and item.",
    columns=(
        MODEL,
        ITEM,
        Column("rmsea", DOUBLE, "Root mean square over states of share right minus probability.", (0, 1)),
        Column("chance_rmsea", DOUBLE, "About the RMSEA that sampling error alone gives.", (0, None)),
    ),
    key=("model", "item"),
)

ITEM_PAIRS = Table(
    name="item_pairs",
    grain=f"One row per run, model and item pair. Past {MOST_ITEMS_FOR_ALL_PAIRS} items, only `diagnostic`.",
    columns=(
        MODEL,
        replace(ITEM, description="The earlier item."),
        Column("other_item", TEXT, "The later item."),
        count("students", "Students who answered both."),
        statistic("observed", "The correlation of their scores on the two.", low=-1),
        Column("expected", DOUBLE, "The correlation that the model predicts.", bounds=(-1, 1)),
        statistic("residual", "Observed minus expected.", low=-2, high=2),
        statistic("z", "The residual after Fisher's transformation, in standard errors.", None, None),
        statistic("adjusted_p", "Its p-value, adjusted over all pairs by Holm's method."),
        *REASON,
    ),
    key=("model", "item", "other_item"),
)

ITEM_STATISTICS = Table(
    name="item_statistics",
    grain="One row per run and item: classical statistics, which need no model.",
    columns=(
        ITEM,
        Column("students", BIGINT, "Students with a score on it.", bounds=(1, None)),
        Column(
            "share_correct",
            DOUBLE,
            "Their weighted mean mark, over the most that it is worth.",
            bounds=(0, 1),
        ),
        statistic("item_rest_correlation", "Its correlation with the score on the other items.", low=-1),
        statistic("alpha_if_dropped", "Cronbach's alpha without it, or without its whole passage.", low=None),
        *REASON,
        Column("mean_mark", DOUBLE, "Their weighted mean mark."),
    ),
    key=("item",),
)

RELIABILITY = Table(
    name="reliability",
    grain="One row per run: of the total score, and of the diagnosed state.",
    columns=(
        statistic(
            "cronbach_alpha",
            "Cronbach's alpha, with a passage as one part; with booklets, that of a typical one.",
            low=None,
        ),
        statistic("state_accuracy", "The probability that a student's state is the true one."),
        statistic("state_consistency", "The probability that a second sitting gives the same state."),
        *REASON,
    ),
)

ATTRIBUTE_RELIABILITY = Table(
    name="attribute_reliability",
    grain="One row per run and attribute, in the fit that diagnoses students.",
    columns=(
        ATTRIBUTE,
        statistic("reliability", "Templin and Bradshaw's: the tetrachoric correlation of two sittings."),
        Column("accuracy", DOUBLE, "The probability that a student's state is right about it.", (0, 1)),
        Column("consistency", DOUBLE, "The probability that a second sitting says the same of it.", (0, 1)),
        AddedColumn(
            "added_value",
            DOUBLE,
            "The share of its variance that its own items explain, less the share that the other items do, "
            "and at least 0 (after Haberman). Null if every item needs it, and in runs from before 0.4.0.",
            (0, 1),
            nullable=True,
        ),
        AddedColumn(
            "beyond_total",
            DOUBLE,
            "The share of its variance that the answers explain and `theta`, the weighted total, does not. "
            "Null for a lone attribute, and in runs from before 0.4.0.",
            (0, 1),
            nullable=True,
        ),
        *REASON,
    ),
    key=("attribute",),
)
