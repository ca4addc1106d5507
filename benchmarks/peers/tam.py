"""Plausible values and the graded model beside R's TAM, on pisa2006-reading. Times are processor seconds."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.diagnosis.real import predicted
from benchmarks.harness import SHARED, Measurement, command, scratch
from cdm_engine import Patterns, QMatrix, classify, fit_2pl, fit_posterior, pool
from cdm_engine.arrays import FloatArray
from cdm_engine.data.survey import Sample, Sampled, Sampling
from cdm_engine.inference.diagnosis import diagnosing, specified
from cdm_engine.inference.graded_posterior import GradedPosterior
from cdm_engine.inference.plausible import plausible_values
from cdm_engine.inference.sampling import draw_discrete
from cdm_engine.kernel.averaging import map_posteriors, row_log_likelihoods
from cdm_engine.model.graded import Nodes

HERE, PISA = Path(__file__).parent, SHARED / "data" / "pisa2006-reading"
TIMED_NODES = 1000
# TAM's fit to all the students would take hours, so the fits are compared on a sample.
FITTED, HELD_OUT, FITTING_NODES, SCORING_NODES = 5000, 20_000, 500, 8192
MOST_ITERATIONS = 1000  # TAM's default


class TamFit(NamedTuple):
    slopes: FloatArray  # (items, skills)
    intercepts: FloatArray
    correlations: FloatArray
    iterations: int
    seconds: float

    def scored(self, patterns: Patterns) -> tuple[FloatArray, FloatArray]:
        """Each pattern's log-likelihood, and its posterior mean of each skill."""
        nodes = Nodes.sobol(len(self.correlations) - 1, SCORING_NODES)
        variances, axes = np.linalg.eigh(self.correlations)
        skills = (axes * np.sqrt(variances))[:, ::-1] @ nodes.points
        model = expit(self.slopes @ skills + self.intercepts[:, None]), nodes.weights
        scores = map_posteriors(lambda _, posterior: posterior @ skills.T, patterns, *model)
        return row_log_likelihoods(patterns, *model), np.vstack(list(scores))


def measure(rscript: str, seed: int = 9000) -> Iterator[Measurement]:
    rows, qmatrix = pl.read_parquet(PISA / "responses.parquet"), QMatrix.of(pl.read_csv(PISA / "qmatrix.csv"))
    yield from _regression(rscript, rows, qmatrix)
    yield from _iteration(rscript, rows, qmatrix)
    yield from _fits(rscript, rows.sample(FITTED + HELD_OUT, shuffle=True, seed=seed), qmatrix)


def _regression(rscript: str, rows: pl.DataFrame, qmatrix: QMatrix) -> Iterator[Measurement]:
    """The items, a weighted regression on countries, and ten draws."""
    countries, codes = np.unique(rows["country"].to_numpy(), return_inverse=True)
    marks, weights = _marks(rows, qmatrix), rows["weight"].to_numpy()
    started, patterns = time.process_time(), pool(marks, weights)
    values = plausible_values(fit_2pl(patterns), patterns, Sample(patterns.index, weights), [codes])[..., 0]
    yield Measurement("cogpath plausible values", seconds := time.process_time() - started)
    values -= np.average(values.mean(axis=0), weights=weights)
    theta = values.mean(axis=0) / np.sqrt(np.average((values**2).mean(axis=0), weights=weights))
    ours = np.bincount(codes, weights * theta) / np.bincount(codes, weights)
    *_, means, used = _printed(rscript, "regression.R", rows)
    theirs = dict(each.split("=") for each in means.split())
    apart = np.abs(ours - [float(theirs[name]) for name in countries]).max()
    figure = f"{float(used) / seconds:.0f} times ours; countries' means differ by at most {apart:.3f} SD"
    yield Measurement("TAM plausible values", float(used), result=figure)


def _iteration(rscript: str, rows: pl.DataFrame, qmatrix: QMatrix) -> Iterator[Measurement]:
    """The difference of two runs leaves out what TAM does before and after its iterations."""
    marks, started = _marks(rows, qmatrix), time.process_time()
    model = fit_posterior(marks, qmatrix).mastery_model
    yield Measurement(f"cogpath, the whole {model} fit", seconds := time.process_time() - started)
    one, three = (_tam(rscript, rows, TIMED_NODES, iterations).seconds for iterations in (1, 3))
    iteration = (three - one) / 2
    yield Measurement("TAM, one iteration", iteration, result=f"{iteration / seconds:.1f} times our fit")


def _fits(rscript: str, rows: pl.DataFrame, qmatrix: QMatrix) -> Iterator[Measurement]:
    started, ours = time.process_time(), _graded(rows[:FITTED], qmatrix)
    seconds = time.process_time() - started
    theirs = _tam(rscript, rows[:FITTED], FITTING_NODES, MOST_ITERATIONS)
    new = pool(_marks(rows[FITTED:], qmatrix))
    own = predicted(new, ours)[new.index]
    other, scores = (each[new.index] for each in theirs.scored(new))

    def described(log_likelihoods: FloatArray, correlations: FloatArray) -> str:
        pairs = correlations[np.triu_indices_from(correlations, 1)].round(2)
        return f"held-out log-likelihood {log_likelihoods.mean():.4f}; skills correlate {pairs}"

    covariance = np.cov(ours.graded.skills, aweights=ours.graded.nodes.weights)
    correlations = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    yield Measurement(f"cogpath, {FITTED:,} students", seconds, result=described(own, correlations))
    title = f"TAM, {FITTED:,} students, {theirs.iterations} iterations"
    yield Measurement(title, theirs.seconds, result=described(other, theirs.correlations))
    alike = np.corrcoef(classify(new, ours).scores.T, scores.T).diagonal(len(covariance)).round(3)
    gain = f"{np.mean(own - other):+.4f} ± {np.std(own - other) / np.sqrt(len(own)):.4f}"
    yield Measurement("cogpath against TAM", result=f"gain {gain} a student; scores correlate {alike}")


def _graded(rows: pl.DataFrame, qmatrix: QMatrix) -> GradedPosterior:
    """The Q-matrix is not reviewed, so that both packages have the same one."""
    patterns = pool(_marks(rows, qmatrix))
    students = Sampled(patterns, Sampling.of(patterns))
    posterior = diagnosing(students, draw_discrete(students, specified(patterns, qmatrix)))
    assert isinstance(posterior, GradedPosterior)
    return posterior


def _tam(rscript: str, rows: pl.DataFrame, nodes: int, iterations: int) -> TamFit:
    lines = _printed(rscript, "dimensions.R", rows, PISA / "qmatrix.csv", nodes, iterations)[-4:]
    slopes, intercepts, covariance, (done, seconds) = (np.array(line.split(), float) for line in lines)
    slopes = slopes.reshape(-1, len(intercepts)).T
    return TamFit(slopes, intercepts, covariance.reshape(slopes.shape[1], -1), int(done), seconds)


def _marks(rows: pl.DataFrame, qmatrix: QMatrix) -> pl.DataFrame:
    return rows.select(qmatrix.items).cast(pl.Float64)


def _printed(rscript: str, script: str, rows: pl.DataFrame, *arguments: object) -> list[str]:
    rows.write_csv(file := scratch() / "responses.csv")
    return command(rscript, HERE / script, file, *arguments).output.splitlines()
