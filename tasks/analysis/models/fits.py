"""The fits that steps hand to each other. The posterior and the ability model are kept with the run."""

from collections.abc import Mapping
from typing import Annotated

from cdm_engine import Fit, Fit2PL, Posterior
from cdm_engine.storage import (
    StoredFits,
    ability_arrays,
    ability_from,
    fit_arrays,
    fit_from,
    fits_arrays,
    graded_arrays,
    graded_from,
    posterior_arrays,
    posterior_from,
)
from tasks.runtime.steps import Setting, archive

SATURATED = "GDINA"

CANDIDATE = archive("candidate", fit_arrays, fit_from)
FIRST_FITS = archive("first-fits", fits_arrays, StoredFits)  # by model, before the Wald tests
MIXED = archive("mixed", fit_arrays, fit_from)
CANDIDATES = archive("candidates", fits_arrays, StoredFits)  # named as in `model_fits`, and always G-DINA
ASSUMED = archive("assumed", fit_arrays, fit_from)  # the selected model, if only reduced ones are allowed
DRAWN = archive("drawn", posterior_arrays, posterior_from)  # the discrete model, on the cohort's own scale
GRADED = archive(  # the graded model, if it was drawn beside the discrete one
    "graded",
    lambda graded: graded_arrays(graded) if graded else {},
    lambda arrays: graded_from(arrays) if "graded_draws" in arrays else None,
)
CHOSEN = archive("chosen", posterior_arrays, posterior_from)  # before the evidence for the skills is weighed
OWN_ABILITY = archive("own-ability", ability_arrays, ability_from)
POSTERIOR = archive("posterior", posterior_arrays, posterior_from, is_kept=True)
ABILITY = archive("ability", ability_arrays, ability_from, is_kept=True)

ModelSeed = Annotated[int, Setting("models.seed")]
FirstFits = Annotated[Mapping[str, Fit], FIRST_FITS]
Candidates = Annotated[Mapping[str, Fit], CANDIDATES]
Discrete = Annotated[Posterior, DRAWN]
Diagnosis = Annotated[Posterior, POSTERIOR]
AbilityFit = Annotated[Fit2PL, ABILITY]


def posterior_means(posterior: Diagnosis) -> Fit:
    return posterior.fit


# A point estimate, for the analyses that need one. Students are scored on the whole posterior.
DiagnosticFit = Annotated[Fit, posterior_means]
