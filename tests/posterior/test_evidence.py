"""Whether the skills exist, and whether a script can be explained."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from cdm_engine import QMatrix, classify, fit_posterior, random_truth, simulate, skill_evidence


def evidence(responses, qmatrix):
    return skill_evidence(responses, fit_posterior(responses, qmatrix))


@pytest.fixture(scope="module")
def ecpe(shared_data):
    """Its responses, its Q-matrix and their posterior."""
    qmatrix = QMatrix.of(pl.read_csv(shared_data / "ecpe/qmatrix.csv"))
    responses = pl.read_csv(shared_data / "ecpe/responses.csv").select(qmatrix.items).to_numpy()
    return responses, qmatrix, fit_posterior(responses, qmatrix)


def hardest_only(responses, counts):
    return np.argsort(np.argsort(responses.mean(axis=0))) < np.array(counts)[:, None]


def test_real_skills_beat_one_ability_and_their_own_shuffled_rows(exam):
    found = skill_evidence(exam.responses, exam.posterior)
    assert (found.shown, found.skills_are_distinct, found.p_value) == ("distinct skills", True, 0.0005)
    assert found.held_out_skills > found.held_out_ability + 5 * found.gain_error
    assert found.attribute_p_values.max() < 0.1
    assert found.correlations[0, 1] == pytest.approx(1.5**2 / (1.5**2 + 1.7**2), abs=0.1)  # of slopes of 1.5


def test_the_held_out_likelihood_is_that_of_new_students(diagnosed, truth):
    """With 60 students the likelihood of the fit's own would flatter it by about 0.4 each."""
    new, gaps = simulate(truth, 4000, 99).responses, []
    for seed in range(4):
        _, responses, _, posterior = diagnosed(truth, 60, seed)
        success, shares = posterior.cell_draws[:, posterior.cells], posterior.share_draws

        def lead(x):
            """Over the true parameters, which takes out the luck of the draw."""
            ours, true = (
                (np.exp(x @ np.log(p) + (1 - x) @ np.log1p(-p)) * s[:, None]).sum(axis=2).mean(axis=0)
                for p, s in ((success, shares), (truth.success[None], truth.shares[None]))  # noqa: B023
            )
            return np.log(ours).mean(), np.log(true).mean()

        (on_new, true_on_new), (_, true_on_own) = lead(new), lead(responses)
        estimate = skill_evidence(responses, posterior).held_out_skills
        gaps.append(estimate - true_on_own - (on_new - true_on_new))
    assert abs(np.mean(gaps)) < 0.12


@pytest.mark.parametrize("students", [35, 2000])
@pytest.mark.parametrize(("slope", "shown"), [(0, "none"), (1.5, "one ability")])
def test_noise_and_one_ability_get_no_verdicts(truth, students, slope, shown):
    rng = np.random.default_rng(0)
    chances = expit(slope * rng.standard_normal((students, 1)) + np.linspace(-1, 1, 15)[rng.permutation(15)])
    found = evidence(rng.random(chances.shape) < chances, truth.qmatrix)
    assert (found.shown, found.skills_are_distinct) == (shown, False)


def test_a_class_with_clear_skills_keeps_its_verdicts(truth):
    independent = replace(truth, shares=np.full(8, 1 / 8))
    assert evidence(simulate(independent, 35).responses, truth.qmatrix).skills_are_distinct


def test_a_lone_attribute_has_no_p_value_and_keeps_its_verdicts():
    truth = random_truth(np.ones((8, 1)))
    found = evidence(simulate(truth, 100).responses, truth.qmatrix)
    assert (found.p_value, found.skills_are_distinct) == (None, True)


def test_ecpe_shows_its_skills_until_its_q_matrix_is_shuffled(ecpe):
    responses, q, posterior = ecpe
    assert skill_evidence(responses, posterior).skills_are_distinct
    shuffled = replace(q, entries=np.random.default_rng(0).permutation(q.entries))
    assert evidence(responses, shuffled).shown == "one ability"


def test_scripts_right_only_on_the_hardest_items_are_misfits_and_few_others_are(exam):
    """The five hardest all need A3, so a state explains that script."""
    scripts = hardest_only(exam.responses, [5, 7, 9, 11])
    assert classify(scripts, exam.posterior).is_misfit.tolist() == [False, True, True, True]
    assert classify(simulate(exam.truth, 20_000, 1).responses, exam.posterior).is_misfit.mean() < 0.01


def test_on_a_real_exam_reversed_scripts_are_misfits_but_blank_and_extreme_ones_are_not(ecpe):
    responses, _, posterior = ecpe
    assert classify(responses, posterior).is_misfit.mean() < 0.01
    assert classify(hardest_only(responses, [3, 14, 24]), posterior).is_misfit.all()
    assert not classify(np.repeat([[0], [1], [np.nan]], 28, axis=1), posterior).is_misfit.any()
