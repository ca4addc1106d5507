"""The diagnosis of the attribute hierarchy method: consistency, and the network's probabilities."""

from dataclasses import replace

from warehouse.schema import (
    ATTRIBUTE,
    DOUBLE,
    INTEGER,
    ITEM,
    PATTERN,
    STUDENT_ID,
    TEXT,
    Column,
    Table,
    View,
    count,
)
from warehouse.schema.declarations import share, statistic
from warehouse.schema.diagnoses import BAND, PROBABILITY
from warehouse.schema.inputs import STUDENT_PATTERNS

CONSISTENCY = (
    statistic(
        "hci", "Hierarchy consistency index: 1 - 2 * misfits / comparisons. Null with no comparison.", low=-1
    ),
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
    sql=f"""
        select exam, year, run_id, student_id, hci, comparisons, misfits
        from {STUDENT_PATTERNS} join pattern_hci using (exam, year, run_id, pattern)
    """,
)

AHM_SUMMARY = Table(
    name="ahm_summary",
    grain="One row per run with a hierarchy.",
    columns=(
        statistic("mean_hci", "The mean over students who have an HCI; null if nobody has.", low=-1),
        statistic(
            "predicted_hci", "The mean that the fitted model gives, with its slips and guesses.", low=-1
        ),
        count("students_without_hci", "Students with no comparison."),
        Column("training", TEXT, "The patterns that the network learned.", values=("noisy", "expected")),
        count("seed", "The seed of the network and of the simulations."),
        share(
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
        share("share", "Their share of all misfits."),
        share("rate", "Their share of those who got the first item right and answered the second."),
        share("predicted_rate", "The rate that the fitted model gives."),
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

NETWORK_DIAGNOSIS = (ATTRIBUTE, replace(PROBABILITY, description="The neural network's output."), BAND)

PATTERN_AHM = Table(
    name="pattern_ahm",
    grain="One row per run with a hierarchy, attribute and distinct row of scores.",
    columns=(PATTERN, *NETWORK_DIAGNOSIS),
    key=("pattern", "attribute"),
)

AHM_MASTERY = View(
    name="ahm_mastery",
    grain="One row per run with a hierarchy, student and attribute: the neural network's diagnosis.",
    columns=(STUDENT_ID, *NETWORK_DIAGNOSIS),
    sql=f"""
        select exam, year, run_id, student_id, attribute, probability, band
        from {STUDENT_PATTERNS} join pattern_ahm using (exam, year, run_id, pattern)
    """,
)
