"""Applies the attribute hierarchy method: expected patterns, the HCI, and the network's probabilities."""

from collections.abc import Iterator

import numpy as np

from cdm_engine import Fit
from cdm_engine.findings import Finding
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
from cdm_engine.states import state_labels
from tasks.fits import stored_fit
from tasks.hierarchy.scoring import diagnose_patterns, store_network
from tasks.hierarchy.staging import stated_hierarchy
from tasks.inputs import patterns
from tasks.mastery import read_mastery
from tasks.run import Run
from tasks.steps import step
from warehouse.readers.names import listing
from warehouse.schema.ahm import AHM_MISFITS, AHM_SUMMARY, PATTERN_AHM
from warehouse.schema.diagnoses import PATTERN_MASTERY
from warehouse.schema.hierarchy import HIERARCHY_STATES

MOST_PAIRS = 100
GOOD_HCI = 0.70
HCI_SHORTFALL = 0.05  # below the model's prediction, beyond which slips and guesses are no explanation


@step("Applying the attribute hierarchy method")
def apply_hierarchy(run: Run) -> None:
    if (hierarchy := stated_hierarchy(run)) is None:
        return
    fit, pooled, settings = stored_fit(run), patterns(run), run.study.ahm
    plan, observed = blueprint(hierarchy, fit.qmatrix), consistency(pooled, fit.qmatrix, hierarchy)
    predicted = predicted_hci(fit, hierarchy, pooled, settings.seed)
    _write_states(run, fit, hierarchy, plan)
    _write_misfits(run, fit, observed)
    store_network(run, _train(run, fit, hierarchy))
    diagnose_patterns(run)
    summary = {
        "mean_hci": observed.mean,
        "predicted_hci": predicted,
        "students_without_hci": observed.students_without,
        "agreement": _agreement(run),
    }
    run.write(AHM_SUMMARY, [summary | settings.model_dump(include={"training", "seed"})])
    run.note("ahm", [*_form_findings(plan), _hci_finding(observed.mean, predicted)])


def _write_states(run: Run, fit: Fit, hierarchy: Hierarchy, plan: Blueprint) -> None:
    columns = {
        "state": state_labels(hierarchy.states),
        "expected_answers": state_labels(hierarchy.expected_responses(fit.qmatrix)),
        "items": [0, *(each.items for each in plan.combinations)],
        "is_essential": [False, *(each.is_essential for each in plan.combinations)],
    }
    run.write(HIERARCHY_STATES, columns)


def _write_misfits(run: Run, fit: Fit, observed: Consistency) -> None:
    items, pairs = np.array(fit.qmatrix.items), observed.worst_pairs(MOST_PAIRS)
    misfits = observed.pair_misfits[pairs]
    columns = {
        "item": items[pairs[0]],
        "easier_item": items[pairs[1]],
        "misfits": misfits,
        "share": misfits / observed.pair_misfits.sum(),
        "rate": np.minimum(misfits / observed.pair_comparisons[pairs], 1),
        "predicted_rate": predicted_misfit_rates(fit)[pairs],
    }
    run.write(AHM_MISFITS, columns)


def _train(run: Run, fit: Fit, hierarchy: Hierarchy) -> NeuralNetwork:
    if run.study.ahm.training == "noisy":
        return train_on_noisy(fit, patterns(run), run.study.ahm.seed)
    return train_on_expected(hierarchy, fit.qmatrix, run.study.ahm.seed)


def _agreement(run: Run) -> float:
    pooled = patterns(run)
    agreeing = (read_mastery(run, PATTERN_AHM) > 0.5) == (read_mastery(run, PATTERN_MASTERY) > 0.5)
    return float(np.average(agreeing.mean(axis=1), weights=pooled.weights[pooled.index]))


def _form_findings(plan: Blueprint) -> Iterator[Finding]:
    if plan.omissions:
        message = (
            f"The Q-matrix omits a prerequisite for {listing(plan.omissions)}. The HCI counts it as needed."
        )
        yield Finding("info", "hierarchy", message)
    if plan.lacking:
        lacking = listing(" + ".join(each.attributes) for each in plan.lacking)
        message = (
            f"No item needs just {lacking}, so some permitted states answer alike. See `cogpath blueprint`."
        )
        yield Finding("warning", "hierarchy", message)


def _hci_finding(mean: float | None, predicted: float | None) -> Finding:
    if mean is None or predicted is None:
        return Finding(
            "warning", "HCI", "The HCI needs items whose attributes lie within others', and has too few."
        )
    figures = (
        f"The mean HCI is {mean:.2f}; the fitted model, with its slips and guesses, predicts {predicted:.2f}."
    )
    if mean < predicted - HCI_SHORTFALL:
        return Finding("warning", "HCI", f"{figures} `ahm_misfits` shows where answers break the hierarchy.")
    return Finding("info", "HCI", f"{figures} The usual mark of a good fit is above {GOOD_HCI:.2f}.")
