"""How long a diagnostic model's chain runs, and on which terms. Size alone decides, and never the clock."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.inference.posterior.chain import Chain
from cdm_engine.inference.posterior.draws import FEWEST_EFFECTIVE, effective_draws
from cdm_engine.inference.posterior.likelihood import calibrating
from cdm_engine.inference.posterior.shares import LogLinear, OneTrait, Shares
from cdm_engine.results import Fit

WORK = 7e10  # of a chain, in rows x states of 20 items
TABLE_ROWS = 3000  # what an E-step costs beside its rows
FEWEST_STEPS = 800
PILOT_STEPS, PILOT_STUDENTS = 120, 5000
FREEING_STEPS = 4  # of EM on the pilot's shares: enough for a state that the answers show, and no other
LONGEST = 5  # times the steps that a chain first takes
OVERDRAFT = 2  # the same, where the work is spent and the chain has not yet converged
ENOUGH_EFFECTIVE = 30
MASTERY_DRAWS = 500
MOST_SINGLED_OUT = 256  # states with a term of their own, since the chain's metric is dense
COMMON = 4  # students: in fewer, a state would be singled out by chance


class Explored(NamedTuple):
    chain: Chain
    mastery_draws: FloatArray  # (draws, attributes), along the chain
    shares: FloatArray  # (states,) the mean of the same draws


def explored(outline: Fit, new_chain: Callable[[Shares], Chain]) -> Explored:
    """A chain that ran until every attribute's mastery was well explored, or the work was spent."""
    states = outline.states
    is_free = outline.structure == "free"
    chain = new_chain(LogLinear(states, _singled_out(states, new_chain)) if is_free else OneTrait(states))
    patterns = chain.likelihood.patterns
    affordable = WORK / (len(states) * len(patterns.item_steps) / 20 * (len(patterns.weights) + TABLE_ROWS))
    # More attributes make more ridges, and more students make them narrower.
    wanted = 300 * (min(states.shape[1], 8) + 1) * max(1, patterns.n_students / 2000) ** (1 / 6)
    steps = int(max(FEWEST_STEPS, min(wanted, affordable)))
    chain.sample(steps)
    while True:
        found = _so_far(chain, states)
        effective = effective_draws(found.mastery_draws).min()
        if effective < ENOUGH_EFFECTIVE and chain.evaluations + steps // 2 < min(LONGEST * steps, affordable):
            chain.extend(steps // 2)
        elif effective < FEWEST_EFFECTIVE and len(chain.positions) < OVERDRAFT * steps:
            chain.extend(steps // 8)
        else:
            return found


def _so_far(chain: Chain, states: BoolArray) -> Explored:
    held, mastery, total = states.astype(float), [], np.zeros(len(states))
    for shares in map(chain.likelihood.state_shares, chain.coefficients(MASTERY_DRAWS)):
        mastery.append(shares @ held)
        total += shares
    return Explored(chain, np.array(mastery), total / total.sum())


def _singled_out(states: BoolArray, new_chain: Callable[[Shares], Chain]) -> IntArray:
    """All states if they are few; or else the commonest, as a short chain without such terms finds them."""
    if len(states) <= MOST_SINGLED_OUT:
        return np.arange(len(states))
    pilot = new_chain(LogLinear(states, np.arange(0)))
    likelihood = pilot.likelihood
    pilot.likelihood = replace(
        likelihood, patterns=calibrating(likelihood.patterns, pilot.rng, PILOT_STUDENTS)
    )
    pilot.anneal(0, PILOT_STEPS)
    settled = map(likelihood.parameters, pilot.coefficients(24)[8:])
    cells, shares = (np.mean(each, axis=0) for each in zip(*settled, strict=True))
    shares = 0.9 * shares + 0.1 / len(states)
    for _ in range(FREEING_STEPS):
        students = likelihood.power * likelihood.estep(cells, shares).students
        shares = students / students.sum()
    commonest = np.argsort(-students, kind="stable")[:MOST_SINGLED_OUT]
    return commonest[students[commonest] >= COMMON]
