"""The transition model against simulated truths:

    python -m benchmarks.growth truths|designs|graded|speed|graded-speed [COHORTS [SEED [STUDENTS ...]]]

The students move by rules of their own, which are not the fitted model's: see `learnt` and `MOVES`.
"""

import resource
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from benchmarks.ability_growth import ties
from benchmarks.diagnosis.degrees import GradedDesign, GradedExam
from cdm_engine import QMatrix, fit_2pl, fit_posterior, pool, random_truth
from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.linking import Calibration
from cdm_engine.transitions import (
    MISSED,
    Figures,
    GradedGrowth,
    Growth,
    Panel,
    Sitting,
    fit_graded_growth,
    fit_growth,
    fit_transitions,
    graded_throughout,
    link_sittings,
    path_steps,
)
from cdm_engine.transitions.recursion import Markov, simulate_panel

RULES = ("in order", "reversed", "at random", "static", "churning")
SIZES = (40, 200, 1000)
# A share of graded students move: they keep a part of their abilities, and add a shift and some of another's.
MOVES = {
    "static": (0, 1, 0, 0),
    "churning": (1, 0.85, 0, 0.527),
    "together": (1, 1, 0.4, 0),
    "varied": (1, 1, 0.4, 0.5),
    "half": (0.5, 1, 0.8, 0),
}
POPULATION = 200_000  # graded students among whom the true figures are counted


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
    real, found = Figures.of([truth.flows], growth.panel.states), {}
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


def calibrated(answers: FloatArray, q: QMatrix) -> Calibration:
    """A sitting, diagnosed by itself as an ingest does."""
    patterns = pool(answers, items=q.items)
    return Calibration(patterns, fit_posterior(patterns, q), fit_2pl(patterns))


def followed(sat: Sequence[Calibration], anchors: Sequence[str]) -> Growth:
    """As `cogpath follow` does, if all students sat every sitting."""
    sittings = [Sitting(each.students.patterns, each.posterior.fit.qmatrix) for each in sat]
    names = {item: item for item in anchors}
    links = {(t - 1, t): link_sittings(sat[t - 1], sat[t], names) for t in range(1, len(sat))}
    panel, posteriors = Panel.of(sittings, ties(links)), graded_throughout([each.posterior for each in sat])
    return fit_graded_growth(panel, sittings, posteriors, links) if posteriors else fit_growth(panel)


def moved(rule: str, abilities: FloatArray, exam: GradedExam, rng: np.random.Generator) -> FloatArray:
    share, kept, shift, new = MOVES[rule]
    after = kept * abilities + shift + new * exam.abilities(len(abilities), rng)
    return np.where(np.arange(len(after))[:, None] < share * len(after), after, abilities)


def graded_cohorts(design: GradedDesign, seed: int) -> Iterator[dict[str, float]]:
    """The same students and first sitting, followed after each rule. Every other seed has half as anchors.

    A true cut leaves the first sitting's published mastery above it.
    """
    rng = np.random.default_rng(seed)
    exam = design.exam(rng)
    before, everyone = (exam.abilities(size, rng) for size in (design.students, POPULATION))
    first = calibrated(exam.sit(before, rng), exam.qmatrix)
    cuts = np.quantile(before, 1 - first.posterior.mastery, axis=0).diagonal()
    for rule in MOVES:
        after = moved(rule, before, exam, rng)
        second = calibrated(exam.sit(after, rng), exam.qmatrix)
        growth = followed([first, second], exam.qmatrix.items[:: 1 + seed % 2])
        found = verdicts(growth, before > cuts, after > cuts)
        found["unlike the first"] = np.abs(growth.interval("mastery")[0][0] - first.posterior.mastery).max()
        held, then = everyone > cuts, moved(rule, everyone, exam, rng) > cuts
        shares = held.mean(axis=0).clip(1e-9, 1 - 1e-9)
        for name, real in {
            "gain": (then & ~held).mean(axis=0) / (1 - shares),
            "loss": (held & ~then).mean(axis=0) / shares,
            "change": then.mean(axis=0) - shares,
        }.items():
            estimate, low, high, real = np.vstack([*growth.interval(name), real])[:, growth.is_linked[0]]
            found |= {"skills": len(real), name: estimate.sum(), f"true {name}": real.sum()}
            found[f"{name} covered"] = ((low <= real) & (real <= high)).sum()
        yield found


def verdicts(growth: Growth, before: BoolArray, after: BoolArray, t: int = 0) -> dict[str, float]:
    """Sums, of the likeliest among gained, kept, lost and not yet, against the true states at t and t + 1."""
    found = growth.students
    gained, lost, held = found.gained[t], found.lost[t], found.mastery[t + 1]
    chances = np.array([1 - held - lost, gained, lost, held - gained])
    sureness, is_wrong = chances.max(axis=0), chances.argmax(axis=0) != 2 * before + after
    sums = {"cohorts": 1, "graded": isinstance(growth, GradedGrowth), "cells": gained.size}
    for name, is_said in {"said": sureness >= 0.8, "sure": sureness >= 0.95, "gains": gained >= 0.8}.items():
        sums |= {name: is_said.sum(), f"{name} wrong": is_wrong[is_said].sum()}
    claimed = int(growth.directions(growth.is_linked).any())
    return sums | {"overclaim": sureness.mean() - 1 + is_wrong.mean(), "claimed": claimed}


def graded(cohorts: int = 12, seed: int = 9000, *sizes: int) -> None:
    """Students who hold skills by degrees. Two cohorts sit an exam of each kind."""
    exams = [
        GradedDesign(0, 1, 4, 0.7),
        GradedDesign(0, 1, 3, 0.5, "all-of", 0.2),
        GradedDesign(0, 1, 5, 0.85, top_mark=3, given=0.67),
        GradedDesign(0, 1, 4, 0.6, guess=0.2, shape="skewed"),
        GradedDesign(0, 1, 4, 0.7, "all-of", shape="two-humped"),
        GradedDesign(0, 1, 7, 0.7),
    ]
    for students in sizes or (40, 300, 3000):
        sums = {rule: Counter[str]() for rule in MOVES}
        for number in range(cohorts):
            design = replace(exams[number // 2 % len(exams)], students=students)
            for rule, found in zip(MOVES, graded_cohorts(design, seed := seed + 1), strict=True):
                sums[rule].update(found)
        for rule, own in sums.items():
            over = dict.fromkeys(("graded", "claimed", "overclaim", "unlike the first"), "cohorts")
            over |= {
                form.format(name): "skills"
                for name in ("gain", "loss", "change")
                for form in ("{}", "true {}", "{} covered")
            }
            over |= {"said": "cells", "said wrong": "said", "sure wrong": "sure"}
            shown = (f"{name} {own[name] / max(own[whole], 1):.3f};" for name, whole in over.items())
            print(students, rule, *shown, f"{own['gains wrong']} of {own['gains']} gains wrong", flush=True)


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


def graded_speed(students: int = 100_000) -> None:
    rng = np.random.default_rng(0)
    exam, sat = GradedDesign(students, 1, 7, 0.7, alone=3).exam(rng), []
    abilities = exam.abilities(students, rng)
    for _ in range(3):
        sat.append(calibrated(exam.sit(abilities, rng), exam.qmatrix))
        abilities = moved("varied", abilities, exam, rng)
    timed(
        f"links, posterior and students, {students:,} x 7 x 3",
        lambda: followed(sat, exam.qmatrix.items).students.gained.mean(),
    )


if __name__ == "__main__":
    parts: dict[str, Callable[..., None]] = {
        "truths": truths,
        "designs": designs,
        "graded": graded,
        "speed": speed,
        "graded-speed": graded_speed,
    }
    parts[sys.argv[1]](*map(int, sys.argv[2:]))
