"""What a reader should know about the fits."""

from collections.abc import Iterator, Mapping, Sequence

from cdm_engine import Fit
from cdm_engine.findings import Finding
from cdm_engine.intervals import Intervals
from cdm_engine.results import Estimate
from warehouse.readers.names import listing

FEWEST_STUDENTS = 500
STUDENTS_PER_PARAMETER = 5
WIDE_INTERVAL = 0.2
CLEAR_DROP = 3.0  # standard errors


def fit_findings(
    candidates: Mapping[str, Fit], diagnostic: Fit, bent: Mapping[str, float]
) -> Iterator[Finding]:
    yield from convergence_findings({**candidates, "monotone": diagnostic})
    if diagnostic.n_students < max(FEWEST_STUDENTS, STUDENTS_PER_PARAMETER * diagnostic.n_parameters):
        yield Finding(
            "warning",
            "sample",
            f"The sample is small: {diagnostic.n_students:,} students for {diagnostic.n_parameters:,} "
            "parameters. Students' probabilities will look more certain than they are.",
        )
    if clearly := [item for item, drop in bent.items() if drop > CLEAR_DROP]:
        yield Finding(
            "warning",
            "monotonicity",
            f"On {listing(clearly)}, students did clearly worse with a required attribute than without it. "
            "The fit holds those probabilities level, as monotonicity demands; check those Q-matrix rows.",
        )
    if slightly := [item for item in bent if item not in clearly]:
        message = f"Monotonicity bent {listing(slightly)}, by no more than chance would explain."
        yield Finding("info", "monotonicity", message)


def convergence_findings(fits: Mapping[str, Estimate]) -> Iterator[Finding]:
    for name, fit in fits.items():
        if not fit.converged:
            advice = "Raise `max_steps` under [models] in the study file."
            yield Finding("warning", name, f"The {name} fit did not converge, so it may be wrong. {advice}")


def interval_findings(attributes: Sequence[str], intervals: Intervals) -> Iterator[Finding]:
    for attribute, low, high, settled in zip(attributes, *intervals, strict=True):
        if high - low > WIDE_INTERVAL:
            span = f"anything from {low:.0%} to {high:.0%} fits the answers"
            yield Finding("warning", attribute, f"Mastery of {attribute} is poorly determined: {span}.")
        if not settled:
            cause = "did not converge, so the interval may be too narrow"
            yield Finding(
                "warning", attribute, f"The search for the mastery interval of {attribute} {cause}."
            )
