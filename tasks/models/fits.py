"""The fits that steps hand to each other. The diagnostic fit and the 2PL are kept with the run."""

from typing import Annotated

from cdm_engine import Fit, Fit2PL
from tasks.runtime.fits import (
    ability_arrays,
    ability_from,
    archive,
    fit_arrays,
    fit_from,
    fits_arrays,
    fits_from,
)

SATURATED = "GDINA"

RACE = archive("race", fit_arrays, fit_from)  # the winner of one batch of starts
FIRST_FITS = archive("first-fits", fits_arrays, fits_from)  # by model, before the Wald tests
MIXED = archive("mixed", fit_arrays, fit_from)
CANDIDATES = archive("candidates", fits_arrays, fits_from)  # named as in `model_fits`, and always G-DINA
DIAGNOSTIC = archive("diagnostic", fit_arrays, fit_from, is_kept=True)  # monotone
ABILITY = archive("ability", ability_arrays, ability_from, is_kept=True)

FirstFits = Annotated[dict[str, Fit], FIRST_FITS]
Candidates = Annotated[dict[str, Fit], CANDIDATES]
DiagnosticFit = Annotated[Fit, DIAGNOSTIC]
AbilityFit = Annotated[Fit2PL, ABILITY]
