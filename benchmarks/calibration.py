"""How often the tests reject a true model, and a wrong Q-matrix cell is found, in simulated cohorts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from benchmarks.harness import FULL_COHORT, Measurement, truth
from cdm_engine import Fit, Patterns, QMatrix, Truth, fit, pool, simulate
from cdm_engine import statistics as stats
from cdm_engine.hierarchy import Hierarchy, assess_hierarchy
from tests.statistics.designs import flipped, in_schools, mixed_truth

READING_MODELS = {"item11": "LLM", "item13": "RRUM", "item14": "LLM"}
TREE = Hierarchy.divergent([f"A{k}" for k in range(1, 6)])


def measure() -> Iterator[Measurement]:
    for attributes, students, cohorts in ((3, 1_000, 100), (3, 10_000, 100), (5, 20_000, 60)):
        yield false_rejections(f"{attributes} attributes", *mixed_truth(attributes), students, cohorts)
    yield false_rejections("a hierarchy", *mixed_truth(5, TREE.states), 10_000, 100, TREE.states)
    yield clustered_rejections(100)
    for students, cohorts in ((1_000, 100), (10_000, 100)):
        yield planted_errors(mixed_truth(5)[0], students, cohorts)
    yield planted_errors(mixed_truth(5, TREE.states)[0], 10_000, 100)
    for students, cohorts in ((50_000, 30), (FULL_COHORT, 12)):
        yield false_rejections("reading-sim", truth("reading-sim"), READING_MODELS, students, cohorts)


def false_rejections(
    name: str,
    drawn: Truth,
    models: Mapping[str, str],
    students: int,
    cohorts: int,
    states: np.ndarray | None = None,
) -> Measurement:
    by_items, default, m2 = [], [], []
    for seed in range(cohorts):
        patterns, found = _fitted(simulate(drawn, students, seed).responses, drawn.qmatrix, states)
        by_items += _of_true_models(found, stats.covariance(patterns, found, "items"), models)
        default += _of_true_models(found, stats.covariance(patterns, found), models)
        m2.append(stats.M2Test(stats.Margins.of(patterns))(found).p_value)
    rates = {
        "default": [test.p_value for test in default],
        "plain": [test.plain_p_value for test in default],
        "items": [test.p_value for test in by_items],
        "M2": m2,
    }
    if len(models) <= len(READING_MODELS):
        rates |= {item: [test.p_value for test in default if test.item == item] for item in models}
    return Measurement(
        f"False rejections: {name}, {cohorts} cohorts of {students:,}", result=_rejected(rates)
    )


def clustered_rejections(cohorts: int) -> Measurement:
    """Under a true hierarchy: every test with the schools known, and with only the weights."""
    drawn, models = mixed_truth(5, TREE.states)
    rates: dict[str, list[float | None]] = defaultdict(list)
    for seed in range(cohorts):
        responses, weights, schools = in_schools(drawn, 1000, 10, seed)
        patterns, found = _fitted(responses, drawn.qmatrix, TREE.states, weights)
        test = assess_hierarchy(patterns, found, TREE)
        for name, clusters in (("clustered", schools), ("unclustered", None)):
            sampling = stats.Sampling.of(patterns, weights, clusters)
            margins = stats.Margins.of(patterns, sampling)
            covariance = stats.covariance(patterns, found, sampling=sampling)
            rates[f"Wald {name}"] += [each.p_value for each in _of_true_models(found, covariance, models)]
            rates[f"M2 {name}"].append(stats.M2Test(margins)(found).p_value)
            rates[f"pairs {name}"].append(stats.pair_residuals(margins, found).adjusted_p.min())
            rates[f"hierarchy {name}"].append(test.allowing_for(patterns, sampling).p_value)
    return Measurement(
        f"False rejections: {cohorts} weighted samples of 1,000 schools", result=_rejected(rates)
    )


def planted_errors(drawn: Truth, students: int, cohorts: int) -> Measurement:
    """One cell of an item with several attributes is flipped at random."""
    several = np.flatnonzero(drawn.qmatrix.entries.sum(axis=1) > 1)
    outcomes = []
    for seed in range(cohorts):
        rng = np.random.RandomState(seed)
        item = rng.choice(several)
        attribute = rng.choice(np.flatnonzero(_matters(drawn, item)))
        wrong, name = flipped(drawn.qmatrix, item, attribute), drawn.qmatrix.attributes[attribute]
        patterns, found = _fitted(simulate(drawn, students, seed).responses, wrong, drawn.states)
        others = stats.suggest_qmatrix(patterns, found, stats.Margins.of(patterns))
        own = others.pop(item)
        changed, warned = np.mean([(each.is_changed, each.is_material) for each in others], axis=0)
        outcomes.append((wrong.entries[item, attribute], name in own.added + own.removed, changed, warned))
    is_needless, is_found, changed, warned = np.array(outcomes).T
    omitted, needless = (is_found[is_needless == kind] for kind in (0, 1))
    return Measurement(
        f"A planted Q-matrix error: {len(drawn.states)} states, {cohorts} cohorts of {students:,}",
        result=f"omitted found {omitted.sum():.0f} of {len(omitted)}, needless {needless.sum():.0f} "
        f"of {len(needless)}; other items changed {changed.mean():.1%}, with a warning {warned.mean():.1%}",
    )


def _matters(drawn: Truth, item: int) -> np.ndarray:
    """(attributes,): not a prerequisite of another that the item requires, which its row may list or not."""
    implied = ~(drawn.states.T @ ~drawn.states)
    return ~(drawn.qmatrix.entries[item] @ (implied & ~implied.T))


def _fitted(
    responses: np.ndarray, qmatrix: QMatrix, states: np.ndarray | None, weights: np.ndarray | None = None
) -> tuple[Patterns, Fit]:
    patterns = pool(responses, weights, items=qmatrix.items)
    return patterns, stats.oriented(fit(patterns, qmatrix, states=states))


def _of_true_models(
    found: Fit, covariance: stats.Covariance, models: Mapping[str, str]
) -> list[stats.WaldTest]:
    return [test for test in stats.wald_tests(found, covariance) if test.model == models.get(test.item)]


def _rejected(rates: Mapping[str, list[float | None]]) -> str:
    known = {name: np.array([p for p in p_values if p is not None]) for name, p_values in rates.items()}
    return ", ".join(f"{name} {(p < 0.05).mean():.1%} of {len(p)}" for name, p in known.items() if len(p))
