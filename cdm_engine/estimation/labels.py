"""Undoes the swaps of "mastered" and "not mastered" that an unconstrained likelihood cannot see."""

from dataclasses import replace

import numpy as np

from cdm_engine.arrays import BoolArray, IntArray
from cdm_engine.results import Fit
from cdm_engine.states import combinations_held, find_states


def oriented(fit: Fit) -> Fit:
    """An equally likely fit in which each attribute, on balance, raises success.

    Under G-DINA, if every item that requires A also requires B, A's labels can swap among the students
    without B alone. An additive item then looks like any other, and a Wald test rejects its true model.
    """
    if fit.monotone or fit.structure != "free" or set(fit.models) & {"DINA", "DINO"}:
        return fit
    entries, is_saturated = fit.required, set(fit.models) <= {"GDINA", "LCDM"}
    for attribute in np.argsort(-entries.sum(axis=0), kind="stable"):  # B before A
        companions = np.array(entries[entries[:, attribute]].all(axis=0)) & is_saturated
        companions[attribute] = False
        order = _righted(fit, attribute, companions)
        if (order != np.arange(len(order))).any():
            fit = replace(fit, success=fit.success[:, order], cohort_shares=fit.cohort_shares[:, order])
    return fit


def _righted(fit: Fit, attribute: int, companions: BoolArray) -> IntArray:
    """The state to take each state's place, swapping in each stratum of companions where success falls."""
    own = np.arange(len(fit.states))
    twin = find_states(fit.states ^ (np.arange(len(companions)) == attribute), fit.states)  # -1 if forbidden
    stratum = combinations_held(fit.states[:, companions])
    shares, score = fit.shares, fit.success.sum(axis=0)
    evidence = shares * shares[twin] / (shares + shares[twin] + 1e-300)
    gain = np.bincount(stratum, fit.states[:, attribute] * evidence * (score - score[twin]))
    is_closed = np.bincount(stratum, twin < 0) == 0
    return np.where(((gain < 0) & is_closed)[stratum], twin, own)
