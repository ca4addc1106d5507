"""The covariance of a run's item probabilities, under its sampling design."""

from cdm_engine import Fit
from cdm_engine.statistics import Covariance, covariance, item_probabilities
from tasks.groups.sampling import sampling
from tasks.inputs import patterns
from tasks.run import Run
from warehouse.schema import Table


def write_errors(run: Run, table: Table, fit: Fit) -> Covariance:
    found = covariance(patterns(run), fit, run.study.statistics.information, sampling(run), run.checkpoint)
    run.write(table, item_probabilities(fit, found))
    return found
