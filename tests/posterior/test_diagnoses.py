"""What a posterior says of students and of the cohort, against known truths."""

from dataclasses import fields, replace

import numpy as np
import pytest
from scipy.stats import beta

from cdm_engine import Posterior, classify, fit, fit_posterior, pool, posteriors, random_truth, simulate
from cdm_engine.data.states import all_states
from cdm_engine.inference import convergence, sampling
from cdm_engine.intervals import mastery_intervals
from cdm_engine.model import likelihood
from cdm_engine.reading_exam import reading_truth
from cdm_engine.statistics import Sampling, reliability
from tests.posterior.discrete import discrete_posterior


def widths(posterior):
    low, high, _ = posterior.intervals()
    return high - low


@pytest.mark.parametrize(
    ("steps", "model", "modesty"),
    [(1, discrete_posterior, 0.05), ([1, 2, 3] * 5, discrete_posterior, 0.05), (1, fit_posterior, 0.15)],
)
def test_a_class_is_diagnosed_as_accurately_as_is_claimed(diagnosed, truth, steps, model, modesty):
    """A class seldom shows that its skills are discrete, and the graded model claims less than it could."""
    marked, excess, wrong = random_truth(truth.qmatrix, steps=steps), [], []
    for seed in range(8):
        _, responses, held, posterior = diagnosed(marked, 40, seed, model)
        students = classify(responses, posterior)
        claimed = reliability(pool(responses), posterior).state_accuracy
        excess.append(claimed - (students.states[students.state] == held).all(axis=1).mean())
        wrong += list(((students.mastery > 0.5) != held)[np.abs(students.mastery - 0.5) >= 0.45])
    assert -modesty < np.mean(excess) < 0.05
    assert len(wrong) > 400
    assert np.mean(wrong) < 0.04


def test_item_probabilities_miss_the_truth_by_their_standard_deviations(exam):
    point, true = exam.posterior.fit, replace(exam.posterior.fit, success=exam.truth.success)
    errors = [
        (mean - true.probabilities(item)[held]) / exam.posterior.deviations(item)[held]
        for item in point.items
        for held, mean in point.probabilities(item).items()
    ]
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(1, abs=0.3)


def test_with_certain_diagnoses_the_interval_is_the_binomial_one(diagnosed):
    _, _, held, posterior = diagnosed(random_truth(np.ones((40, 1))), 500)
    low, high, converged = posterior.intervals()
    assert (low[0], high[0]) == pytest.approx(beta.interval(0.95, held.sum(), (~held).sum()), abs=0.008)
    assert converged.all()


def test_an_attribute_that_is_unseen_in_many_students_is_undetermined_however_many_there_are(diagnosed):
    truth = random_truth([[1, 0]] * 6 + [[1, 1]] * 6, model="DINA")
    posterior = diagnosed(
        replace(truth, shares=np.array([0.3, 0.1, 0.3, 0.3])), 50_000, model="DINA"
    ).posterior
    low, high, _ = posterior.intervals()
    assert posterior.is_determined.tolist() == [True, False]
    assert high[0] - low[0] < 0.02
    assert low[1] < 0.33  # anything from 0.3 to 0.7 fits the answers
    assert high[1] > 0.6


def test_attributes_with_one_item_or_none_are_undetermined(diagnosed):
    entries = np.vstack([*[np.eye(4)[:2]] * 5, np.eye(4)[2]])
    assert diagnosed(random_truth(entries), 600).posterior.is_determined.tolist() == [
        True,
        True,
        False,
        False,
    ]


def test_the_reading_exam_claims_no_more_than_it_achieves_and_leaves_a2_undetermined(diagnosed):
    truth, responses, held, posterior = diagnosed(reading_truth(), 20_000)
    students, claims = (
        classify(responses, posterior),
        reliability(pool(responses, items=truth.items), posterior),
    )
    is_right = students.states[students.state] == held
    assert is_right.all(axis=1).mean() > max(0.55, claims.state_accuracy - 0.05)
    assert (is_right.mean(axis=0) > [each.accuracy - 0.03 for each in claims.attributes]).all()
    assert np.flatnonzero(~posterior.is_determined).tolist() == [1]


def test_a_few_common_states_among_very_many_are_found(diagnosed):
    shares = np.zeros(512)
    shares[np.random.default_rng(0).choice(512, 16, replace=False)] = 1 / 16
    truth = replace(random_truth(np.vstack([np.eye(9)] * 4)), shares=shares)
    assert diagnosed(truth, 600).posterior.shares[shares > 0].sum() > 0.9


def test_a_row_is_scored_alike_in_any_company(exam):
    responses = exam.responses[:50].astype(float)
    responses[0, exam.truth.qmatrix.entries[:, 2]] = np.nan
    together = classify(responses, exam.posterior)
    for row in (0, 17):
        alone = classify(responses[[row]], exam.posterior)
        assert alone.mastery[0] == pytest.approx(together.mastery[row], abs=1e-12)
        assert (alone.state[0], alone.is_misfit[0]) == (together.state[row], together.is_misfit[row])
    assert together.is_tested[:2].tolist() == [[True, True, False], [True, True, True]]


def test_a_posterior_of_one_draw_classifies_by_bayes_rule_under_its_fit(exam):
    patterns, point = pool(exam.responses), fit(exam.responses, exam.truth.qmatrix, monotone=True, starts=1)
    direct = np.vstack([each for _, each in posteriors(patterns, point.success, point.shares)])[
        patterns.index
    ]
    students = classify(patterns, Posterior.of(point))
    assert np.array_equal(students.state, direct.argmax(axis=1))
    assert students.mastery == pytest.approx(direct @ point.states, abs=1e-14)


def test_the_seed_decides_the_draws_and_the_threads_do_not(monkeypatch):
    truth = random_truth(np.vstack([np.eye(2)] * 8))
    responses = simulate(truth, 200).responses
    monkeypatch.setattr("cdm_engine.kernel.layout.worthwhile_pieces", lambda *_: 2)

    def drawn(threads, seed):
        monkeypatch.setenv("COGPATH_THREADS", threads)
        return fit_posterior(responses, truth.qmatrix, seed=seed)

    one, two, other = drawn("1", 0), drawn("2", 0), drawn("1", 1)
    assert all(np.array_equal(getattr(one, f.name), getattr(two, f.name)) for f in fields(Posterior)[1:])
    assert np.array_equal(one.graded.vectors, two.graded.vectors)
    assert not np.array_equal(one.share_draws, other.share_draws)
    assert other.mastery == pytest.approx(one.mastery, abs=0.01)


def test_weights_move_the_estimate_and_widen_its_interval(exam):
    weights = np.where(exam.responses[:, 0] == 1, 1, 6)
    weighted = fit_posterior(exam.responses, exam.truth.qmatrix, weights=weights)
    assert weighted.mastery[0] < exam.posterior.mastery[0] - 0.2
    idle = np.tile([1, 1, 1, 21], 500)  # Kish's design effect is 3.1
    widened = widths(fit_posterior(exam.responses, exam.truth.qmatrix, weights=idle)) / widths(exam.posterior)
    assert widened.mean() == pytest.approx(3.1**0.5, rel=0.15)


def test_copies_of_a_student_in_one_school_do_not_narrow_the_interval(diagnosed, truth):
    once = diagnosed(truth, 300)
    copies = pool(np.tile(once.responses, (9, 1)))
    schools = Sampling.of(copies, clusters=np.tile(np.arange(300), 9))
    clustered, naive = (
        widths(fit_posterior(copies, truth.qmatrix, sampling=each)) for each in (schools, None)
    )
    assert (clustered / widths(once.posterior)).mean() == pytest.approx(1, abs=0.2)
    assert (naive / widths(once.posterior)).mean() == pytest.approx(1 / 3, abs=0.08)


def test_a_huge_cohort_is_calibrated_on_a_sample(exam, monkeypatch):
    monkeypatch.setattr(likelihood, "MOST_STUDENTS", 2000)
    huge = fit_posterior(pool(exam.responses, counts=np.full(2000, 6500)), exam.truth.qmatrix)
    assert huge.fit.n_students == 13_000_000
    assert huge.mastery == pytest.approx(exam.posterior.mastery, abs=0.04)
    assert (widths(huge) / widths(exam.posterior)).mean() == pytest.approx(1, abs=0.2)


def test_booklets_under_a_hierarchy_of_twenty_attributes_recover_mastery():
    states = np.tri(21, 20, -1, dtype=bool)
    truth = replace(random_truth(np.vstack([np.eye(20)] * 4), states), shares=np.full(21, 1 / 21))
    responses = simulate(truth, 1000).responses.astype(float)
    responses[::2, :20] = responses[1::2, 60:] = np.nan
    posterior = fit_posterior(responses, truth.qmatrix, states=states)
    assert posterior.mastery == pytest.approx(truth.mastery, abs=0.05)


def test_a_stated_model_and_structure_hold_in_every_draw(diagnosed):
    truth = random_truth(np.vstack([*[np.eye(2)] * 4, np.ones((3, 2))]))
    models = ["GDINA"] * 8 + ["DINA", "ACDM", "RRUM"]
    posterior = diagnosed(truth, 500, model=models, structure="higher-order").posterior
    dina, acdm, rrum = posterior.cell_draws[:, posterior.cells[8:]].transpose(1, 2, 0)
    assert np.array_equal(posterior.fit.states, all_states(2))
    assert (dina[0] == dina[1:3]).all()
    assert acdm[0] + acdm[3] == pytest.approx(acdm[1] + acdm[2])
    assert rrum[0] * rrum[3] == pytest.approx(rrum[1] * rrum[2], abs=1e-3)
    assert (
        np.linalg.det(posterior.share_draws.reshape(-1, 2, 2)) > 0
    ).all()  # one trait ties them positively


def test_intervals_of_a_point_are_those_of_its_models_posterior(exam):
    point = fit(exam.responses, exam.truth.qmatrix, monotone=True, starts=1)
    low, high, _ = mastery_intervals(pool(exam.responses), point)
    assert np.array_equal([low, high], exam.posterior.intervals()[:2])
    assert ((low < exam.truth.mastery) & (exam.truth.mastery < high)).all()


def test_progress_stops_the_fit_by_raising(exam):
    def cancel(progress):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        fit_posterior(exam.responses, exam.truth.qmatrix, progress=cancel)


def test_one_item_never_determines_an_attribute_however_alike_the_others_are():
    truth = random_truth(np.vstack([*[np.eye(4)[:3]] * 6, np.eye(4)[3]]))
    held = truth.qmatrix.entries @ truth.states.T
    alike = replace(truth, success=np.where(held, 0.9, 0.1))
    posterior = fit_posterior(simulate(alike, 600, 0).responses, truth.qmatrix)
    assert posterior.is_determined.tolist() == [True, True, True, False]


def test_the_sparse_metric_of_very_long_tests_draws_the_same_posterior(monkeypatch):
    truth = random_truth(np.vstack([*[np.eye(3)] * 8, *[1 - np.eye(3)] * 4]))
    responses = simulate(truth, 400, 3).responses
    dense = discrete_posterior(responses, truth.qmatrix)
    monkeypatch.setattr("cdm_engine.model.likelihood.MOST_DENSE", 0)
    rough = discrete_posterior(responses, truth.qmatrix)
    assert rough.is_determined.all()
    assert rough.mastery == pytest.approx(dense.mastery, abs=0.01)
    assert widths(rough) == pytest.approx(widths(dense), rel=0.3)
    assert np.abs(rough.fit.success - dense.fit.success).mean() < 0.01


@pytest.mark.parametrize(("r_hat", "recorded", "converged"), [(1.09, 560, True), (1.1, 4560, False)])
def test_a_chain_outruns_its_budget_until_its_halves_agree(exam, monkeypatch, r_hat, recorded, converged):
    """Of 800 steps 560 are recorded. It then takes 200 at a time, up to five times the budget."""
    monkeypatch.setattr(sampling, "WORK", 1)
    monkeypatch.setattr(sampling, "MASTERY_DRAWS", 10_000)
    monkeypatch.setattr(convergence, "split_r_hat", lambda _: np.array([1, r_hat, 1]))
    reports = []
    posterior = discrete_posterior(exam.responses, exam.truth.qmatrix, progress=reports.append)
    assert (len(posterior.mastery_draws), posterior.fit.converged) == (recorded, converged)
    assert posterior.intervals().converged.tolist() == [True, converged, True]
    assert reports[-1].steps == reports[-1].planned == len(reports)


def test_an_undetermined_attribute_does_not_hold_the_chain_up(diagnosed, monkeypatch):
    monkeypatch.setattr(convergence, "split_r_hat", lambda _: np.array([1, 1, 2]))
    posterior = diagnosed(random_truth(np.vstack([*[np.eye(3)[:2]] * 5, np.eye(3)[2]])), 600).posterior
    assert posterior.is_determined.tolist() == [True, True, False]
    assert posterior.fit.converged
