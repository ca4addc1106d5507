"""The attribute hierarchy method: expected patterns, the consistency index (HCI), and the neural network."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import polars as pl

from cdm_engine import Fit
from cdm_engine.data.states import state_labels
from cdm_engine.findings import Finding, note, reason, warning
from cdm_engine.hierarchy import (
    Blueprint,
    Consistency,
    Hierarchy,
    NeuralNetwork,
    blueprint,
    consistency,
    predicted_hci,
    predicted_misfit_rates,
    train_on_expected,
    train_on_noisy,
)
from tasks.analysis.models.fits import DiagnosticFit
from tasks.analysis.verdicts import probabilities
from tasks.intake.hierarchy import StatedHierarchy
from tasks.intake.scores import CohortMarks, Pooled
from tasks.runtime.steps import Outputs, Setting, step
from warehouse.schema.ahm import AHM_MISFITS, AHM_NETWORK, AHM_SUMMARY, PATTERN_AHM
from warehouse.schema.diagnoses import PATTERN_MASTERY
from warehouse.schema.hierarchy import HIERARCHY_STATES

PARTS = ("centres", "hidden", "output")

Training = Annotated[str, Setting("ahm.training")]
NetworkSeed = Annotated[int, Setting("ahm.seed")]


@step("Training the neural network", AHM_NETWORK)
def train_network(
    hierarchy: StatedHierarchy, fit: DiagnosticFit, patterns: Pooled, training: Training, seed: NetworkSeed
) -> Outputs:
    if training == "noisy":
        yield AHM_NETWORK, _rows(train_on_noisy(fit, patterns, seed))
    else:
        yield AHM_NETWORK, _rows(train_on_expected(hierarchy, fit.qmatrix, seed, fit.categories))


def stored_network(weights: Annotated[pl.DataFrame, AHM_NETWORK], fit: DiagnosticFit) -> NeuralNetwork:
    parts = (weights.filter(part=part) for part in PARTS)
    centres, hidden, output = (
        rows["weight"].to_numpy().reshape(rows["source"].n_unique(), -1) for rows in parts
    )
    return NeuralNetwork(fit.items, centres[:, 0], hidden, output, fit.categories)


def _rows(network: NeuralNetwork) -> Iterator[pl.DataFrame]:
    for part, weights in zip(PARTS, (network.centres[:, None], network.hidden, network.output), strict=True):
        source, target = np.indices(weights.shape).reshape(2, -1)
        yield pl.DataFrame({"part": part, "source": source, "target": target, "weight": weights.ravel()})


MOST_PAIRS = 100  # of items, those with most misfits, to store; a bound on the table's size
GOOD_HCI = 0.70  # the usual mark of a good fit; it is quoted to the reader, and decides nothing
# How far the mean HCI may fall below the model's prediction without a warning. It was set by judgement, as a
# gap that slips and guesses do not explain.
HCI_SHORTFALL = 0.05


def agreement(
    network: Annotated[pl.DataFrame, PATTERN_AHM],
    posterior: Annotated[pl.DataFrame, PATTERN_MASTERY],
    marks: CohortMarks,
) -> float:
    agreeing = (probabilities(network) > 0.5) == (probabilities(posterior) > 0.5)
    return float(np.average(agreeing.mean(axis=1), weights=marks.weights))


@step("Applying the attribute hierarchy method", HIERARCHY_STATES, AHM_MISFITS, AHM_SUMMARY)
def apply_hierarchy(
    hierarchy: StatedHierarchy,
    fit: DiagnosticFit,
    patterns: Pooled,
    agreement: Annotated[float, agreement],
    training: Training,
    seed: NetworkSeed,
) -> Outputs:
    plan, observed = blueprint(hierarchy, fit.qmatrix), consistency(patterns, fit.qmatrix, hierarchy)
    predicted = predicted_hci(fit, hierarchy, patterns, seed)
    summary = {
        "mean_hci": observed.mean,
        "predicted_hci": predicted,
        "students_without_hci": observed.students_without,
        "agreement": agreement,
    }
    yield HIERARCHY_STATES, _states(fit, hierarchy, plan)
    yield AHM_MISFITS, _misfits(fit, hierarchy, observed)
    yield AHM_SUMMARY, [summary | {"training": training, "seed": seed}]
    yield from _form_findings(plan)
    yield _hci_finding(observed.mean, predicted)


def _states(fit: Fit, hierarchy: Hierarchy, plan: Blueprint) -> dict[str, object]:
    return {
        "state": state_labels(hierarchy.states),
        "expected_answers": state_labels(hierarchy.expected_responses(fit.qmatrix)),
        "items": [0, *(each.items for each in plan.combinations)],
        "is_essential": [False, *(each.is_essential for each in plan.combinations)],
    }


def _misfits(fit: Fit, hierarchy: Hierarchy, observed: Consistency) -> dict[str, object]:
    items, pairs = np.array(fit.qmatrix.items), observed.worst_pairs(MOST_PAIRS)
    misfits = observed.pair_misfits[pairs]
    return {
        "item": items[pairs[0]],
        "easier_item": items[pairs[1]],
        "misfits": misfits,
        "share": misfits / observed.pair_misfits.sum(),
        "rate": np.minimum(misfits / observed.pair_comparisons[pairs], 1),
        "predicted_rate": predicted_misfit_rates(fit, hierarchy)[pairs],
    }


def _form_findings(plan: Blueprint) -> Iterator[Finding]:
    if plan.omissions:
        yield note("hierarchy.omitted", "hierarchy", items=list(plan.omissions))
    if plan.lacking:
        lacking = [reason("hierarchy.combination", attributes=each.attributes) for each in plan.lacking]
        yield warning("hierarchy.lacking", "hierarchy", combinations=lacking)


def _hci_finding(mean: float | None, predicted: float | None) -> Finding:
    if mean is None or predicted is None:
        return warning("hierarchy.no_hci", "HCI")
    if mean < predicted - HCI_SHORTFALL:
        return warning("hierarchy.low_hci", "HCI", mean=mean, predicted=predicted)
    return note("hierarchy.hci", "HCI", mean=mean, predicted=predicted, good=GOOD_HCI)
