"""What a reader should know about the fits."""

from collections.abc import Iterator, Mapping

from cdm_engine.findings import Finding, note, warning
from cdm_engine.model.fit import Estimate

CLEAR_DROP = 3.0  # standard errors


def monotonicity_findings(bent: Mapping[str, float]) -> Iterator[Finding]:
    if clearly := [item for item, drop in bent.items() if drop > CLEAR_DROP]:
        yield warning("qmatrix.bent_clearly", "monotonicity", items=clearly)
    if slightly := [item for item in bent if item not in clearly]:
        yield note("qmatrix.bent_slightly", "monotonicity", items=slightly)


def convergence_findings(fits: Mapping[str, Estimate]) -> Iterator[Finding]:
    for name, fit in fits.items():
        if not fit.converged:
            yield warning("estimation.unconverged", name, model=name)
