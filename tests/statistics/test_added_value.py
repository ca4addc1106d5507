"""Added values against the errors that the true model makes on students whose skills are known."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from benchmarks.diagnosis.degrees import GradedDesign
from cdm_engine import Posterior, QMatrix, fit, fit_2pl, fit_posterior, pool
from cdm_engine.statistics import added_values


def true_reductions(exam, rng):
    """A cohort's marks and skills, each skill's added value, and the reduction by all the answers."""
    skills, nodes = exam.abilities(4000, rng), exam.abilities(2000, rng)
    marks, logits = exam.sit(skills, rng), nodes @ exam.slopes.T + exam.easiness.T

    def reduction(used):
        logs = marks[:, used] @ logits[:, used].T + np.log(expit(-logits[:, used])).sum(axis=1)
        return 1 - (skills - softmax(logs, axis=1) @ nodes).var(axis=0) / skills.var(axis=0)

    added = [reduction(own)[k] - reduction(~own)[k] for k, own in enumerate(exam.qmatrix.entries.T)]
    return marks, skills, np.clip(added, 0, 1), reduction(slice(None))


@pytest.mark.parametrize("correlation", [0.4, 0.95])
def test_added_values_are_those_of_the_true_model(correlation):
    rng = np.random.default_rng(0)
    exam = GradedDesign(4000, 1, 3, correlation, alone=6).exam(rng)
    marks, skills, added, by_all = true_reductions(exam, rng)
    patterns = pool(marks, items=exam.qmatrix.items)
    ability = fit_2pl(patterns)
    by_total = np.corrcoef(ability.abilities(patterns).theta, skills.T)[0, 1:] ** 2
    found = added_values(patterns, fit_posterior(patterns, exam.qmatrix), ability)
    assert [each.added_value for each in found] == pytest.approx(added, abs=0.05)
    assert [each.beyond_total for each in found] == pytest.approx(by_all - by_total, abs=0.03)


def test_students_who_were_not_tested_on_a_skill_do_not_dilute_its_added_value(simulated):
    posterior, ability = Posterior.of(simulated.fit), fit_2pl(simulated.patterns)
    is_own = simulated.truth.qmatrix.entries[:, 0]
    halved = np.where(np.arange(20_000)[:, None] % 2 & is_own, np.nan, simulated.responses)
    whole, half = (added_values(pool(x), posterior, ability)[0] for x in (simulated.responses, halved))
    assert whole.added_value > 0.2
    assert half.added_value == pytest.approx(whole.added_value, abs=0.03)


def test_a_lone_skill_has_nothing_to_add_to(simulated):
    patterns = simulated.patterns
    lone = fit(patterns, QMatrix.of(np.ones((len(patterns.items), 1)), patterns.items), starts=1)
    [found] = added_values(patterns, Posterior.of(lone), fit_2pl(patterns))
    assert (found.added_value, found.beyond_total) == (None, None)
