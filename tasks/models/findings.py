"""What a reader should know about the fits."""

from collections.abc import Iterator, Mapping, Sequence

from cdm_engine import Fit
from cdm_engine.findings import Finding, note, warning
from cdm_engine.intervals import Intervals
from cdm_engine.results import Estimate

FEWEST_STUDENTS = 500
STUDENTS_PER_PARAMETER = 5
WIDE_INTERVAL = 0.2
CLEAR_DROP = 3.0  # standard errors


def fit_findings(fit: Fit, bent: Mapping[str, float]) -> Iterator[Finding]:
    if fit.n_students < max(FEWEST_STUDENTS, STUDENTS_PER_PARAMETER * fit.n_parameters):
        yield warning(
            "estimation.small_sample", "sample", students=fit.n_students, parameters=fit.n_parameters
        )
    if clearly := [item for item, drop in bent.items() if drop > CLEAR_DROP]:
        yield warning("qmatrix.bent_clearly", "monotonicity", items=clearly)
    if slightly := [item for item in bent if item not in clearly]:
        yield note("qmatrix.bent_slightly", "monotonicity", items=slightly)


def convergence_findings(fits: Mapping[str, Estimate]) -> Iterator[Finding]:
    for name, fit in fits.items():
        if not fit.converged:
            yield warning("estimation.unconverged", name, model=name)


def interval_findings(attributes: Sequence[str], intervals: Intervals) -> Iterator[Finding]:
    for attribute, low, high, settled in zip(attributes, *intervals, strict=True):
        if high - low > WIDE_INTERVAL:
            yield warning("skills.wide_interval", attribute, attribute=attribute, low=low, high=high)
        if not settled:
            yield warning("estimation.interval_unconverged", attribute, attribute=attribute)
