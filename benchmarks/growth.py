"""The transition model against simulated truths:

    python -m benchmarks.growth truths|designs|speed [COHORTS [SEED]]

The students move by rules of their own, which are not the fitted model's: see `learnt`.
"""

import resource
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from cdm_engine import QMatrix, pool, random_truth
from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.transitions import (
    MISSED,
    Figures,
    Growth,
    Panel,
    Sitting,
    fit_growth,
    fit_transitions,
    path_steps,
)
from cdm_engine.transitions.recursion import Markov, simulate_panel

RULES = ("in order", "reversed", "at random", "static", "churning")
SIZES = (40, 200, 1000)


class Cohort(NamedTuple):
    panel: Panel
    truth: Markov
    paths: IntArray  # (sittings, students) true states


def paper(attributes: int) -> QMatrix:
    """Three items on each attribute alone, and two on it with another."""
    alone = np.eye(attributes, dtype=int)
    return QMatrix.of(np.vstack([alone, alone, alone, *(alone | np.roll(alone, k, 1) for k in (1, 2))]))


def learnt(rule: str, states: BoolArray, shares: FloatArray, rng: np.random.RandomState) -> FloatArray:
    """(states, states). Slow and quick learners are mixed, and the first attribute is the commonest."""
    k = states.shape[1]
    if rule in ("static", "churning"):  # the shares stay as they are
        return np.asarray(np.eye(len(states)) + 0.3 * (rule == "churning") * (shares - np.eye(len(states))))
    ordered = states[:, ::-1] if rule == "reversed" else states
    is_ready = np.c_[np.ones(len(states), bool), np.logical_and.accumulate(ordered, axis=1)[:, :-1]]
    logits = np.full(states.shape, -0.8) if rule == "at random" else np.where(is_ready, 0.2, -2.2)
    logits = (logits[:, ::-1] if rule == "reversed" else logits) + rng.uniform(-0.3, 0.3, k) * (
        rule != "at random"
    )
    keeping, moves = rng.uniform(0.85, 0.97, k), np.zeros((len(states), len(states)))
    for pace in (-0.8, 0.8):
        holding = np.where(states, keeping, expit(logits + pace))[:, None]
        moves += np.where(states, holding, 1 - holding).prod(axis=2) / 2
    return moves


def cohort(
    rule: str,
    students: int,
    seed: int,
    attributes: int = 4,
    sittings: int = 2,
    steps: int = 1,
    absent: float = 0,
) -> Cohort:
    q, rng = paper(attributes), np.random.RandomState(seed)
    truth = random_truth(q, model=("GDINA", "DINA", "ACDM", "DINO")[seed % 4], seed=seed, steps=steps)
    moves = np.array([learnt(rule, truth.states, truth.shares, rng) for _ in range(sittings - 1)])
    blank = pool(np.zeros((1, len(q.items))), items=q.items, categories=truth.categories)
    papers = [Sitting(blank, q, np.where(rng.rand(students) < absent, MISSED, 0)) for _ in range(sittings)]
    anchors = {(t, item): (0, item) for t in range(1, sittings) for item in q.items}
    model = Markov(truth.success, truth.shares, moves)
    panel, paths = simulate_panel(Panel.of(papers, anchors), model, np.random.default_rng(seed))
    return Cohort(panel, model, paths)


def judged(drawn: Cohort) -> Counter[str]:
    """Sums, to be added over cohorts."""
    growth, states = fit_growth(drawn.panel), drawn.panel.states
    held, everywhere = states[drawn.paths], drawn.panel.is_anchored
    gained, chance = ~held[:-1] & held[1:], growth.students.gained
    is_wrong, sureness = (chance > 0.5) != gained, np.maximum(chance, 1 - chance)
    found: dict[str, float] = {
        "cohorts": 1,
        "overclaim": sureness.mean() - 1 + is_wrong.mean(),
        "sure": (sureness >= 0.95).sum(),
        "sure and wrong": is_wrong[sureness >= 0.95].sum(),
        "sure gains": (chance >= 0.95).sum(),
        "sure gains wrong": is_wrong[chance >= 0.95].sum(),
        "brier": ((chance - gained) ** 2).mean(),
        "best brier": ((growth.scored(drawn.truth)[len(held) :].mT - gained) ** 2).mean(),
        "claimed": (growth.directions(everywhere) > 0).any(),
    }
    found |= covered(growth, drawn.truth)
    for step in path_steps(growth, range(states.shape[1]), everywhere):
        for name in (f"helps {step.helps}", f"order {step.comes_first}", "steps"):
            found[name] = found.get(name, 0) + 1
    return Counter({name: float(value) for name, value in found.items()})  # type: ignore[misc]


def covered(growth: Growth, truth: Markov) -> dict[str, float]:
    real, found = Figures.of([truth], growth.panel.states), {}
    for name in ("mastery", "gain", "loss", "change"):
        (_, low, high), value = growth.interval(name), getattr(real, name)[0]
        found[name] = float(((low <= value) & (value <= high)).mean())
    return found


def truths(cohorts: int = 20, seed: int = 1000) -> None:
    for students in SIZES:
        for rule in RULES:
            sums: Counter[str] = Counter()
            for _ in range(cohorts):
                seed += 1
                sums.update(judged(cohort(rule, students, seed)))
            means = ("overclaim", "mastery", "gain", "loss", "change", "claimed")
            shown = {name: sums[name] / cohorts for name in means} | {
                "wrong at 95%": sums["sure and wrong"] / max(sums["sure"], 1),
                f"of {sums['sure gains']:.0f} gains": sums["sure gains wrong"] / max(sums["sure gains"], 1),
                "brier": sums["brier"] / sums["best brier"] if rule != "static" else np.nan,
            }
            verdicts = (
                f"{test} {end}" for test in ("helps", "order") for end in ("confirmed", "contradicted")
            )
            shown |= {name: sums[name] / sums["steps"] for name in verdicts}
            print(students, rule, *(f"{name} {value:.3f};" for name, value in shown.items()), flush=True)


def designs(cohorts: int = 12, seed: int = 2000) -> None:
    """Coverage with marks, absences and weights; in a large cohort; in a group that learns otherwise."""
    for name in ("marks, absences, weights", "20,000 students", "group of 60", "group of 400"):
        found = []
        for seed in range(seed + 1, seed + 1 + cohorts):  # noqa: B020
            rng = np.random.default_rng([seed, 1])
            if name.startswith("group"):
                (rest, *_), own = cohort("in order", 600, seed), cohort("at random", int(name[9:]), seed)
                both = zip(simulate_panel(own.panel, own.truth, rng)[0].papers, rest.papers, strict=True)
                papers = [a._replace(answers=np.vstack([a.answers, b.answers])) for a, b in both]
                panel = replace(rest, papers=papers, weights=np.ones(len(rest) + len(own.panel)))
                found.append(covered(fit_growth(panel).of_group(np.arange(len(own.panel))), own.truth))
            elif name.startswith("marks"):
                panel, truth, _ = cohort("in order", 600, seed, sittings=3, steps=2, absent=0.2)
                weights = rng.lognormal(0, 0.5, len(panel))
                found.append(covered(fit_growth(replace(panel, weights=weights / weights.mean())), truth))
            else:
                panel, truth, _ = cohort("in order", 20_000, seed)
                found.append(covered(fit_growth(panel), truth))
        print(name, *(f"{key} {np.mean([each[key] for each in found]):.3f};" for key in found[0]), flush=True)


def timed(label: str, work: Callable[[], object]) -> None:
    started = time.process_time()
    found = work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{label}: {time.process_time() - started:.1f} s of processor time, peak {peak:.2f} GB; {found}")


def whole(drawn: Cohort) -> dict[str, float]:
    growth = fit_growth(drawn.panel)
    return {"gained": float(growth.students.gained.mean()), "deviance": growth.deviance} | covered(
        growth, drawn.truth
    )


def speed() -> None:
    timed("maximum, 1,000 x 4 x 3", lambda: fit_transitions(cohort("in order", 1000, 0, 4, 3).panel).steps)
    for students, attributes, sittings in ((1000, 4, 3), (1000, 4, 6), (1000, 4, 12), (100_000, 7, 3)):
        drawn = cohort("in order", students, 0, attributes, sittings)
        timed(f"posterior, {students:,} x {attributes} x {sittings}", lambda: whole(drawn))  # noqa: B023


if __name__ == "__main__":
    parts: dict[str, Callable[..., None]] = {"truths": truths, "designs": designs, "speed": speed}
    parts[sys.argv[1]](*map(int, sys.argv[2:]))
