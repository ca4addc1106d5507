"""The covariance of a run's item probabilities, under its sampling design."""

from cdm_engine import Fit
from cdm_engine.statistics import Covariance, Sampling, covariance, item_probabilities
from tasks.inputs import patterns
from tasks.run import Run
from warehouse.schema import Table
from warehouse.schema.inputs import STUDENTS


def sampling(run: Run) -> Sampling:
    if run.study.responses.weight is None:
        return Sampling.of(patterns(run))
    students = run.read(STUDENTS)
    return Sampling.of(patterns(run), students["weight"].to_numpy(), rows=students["pattern"].to_numpy())


def write_errors(run: Run, table: Table, fit: Fit) -> Covariance:
    found = covariance(patterns(run), fit, run.study.statistics.information, sampling(run), run.checkpoint)
    run.write(table, item_probabilities(fit, found))
    return found
