"""Run by the peers' Python: prints the seconds and the deviance of one fit, without reading or imports."""

import importlib
import sys
import time

import numpy as np

name, responses_file, qmatrix_file, cap = sys.argv[1:]
qmatrix = np.loadtxt(qmatrix_file, str, delimiter=",", skiprows=1)[:, 1:].astype(int)
responses = np.loadtxt(responses_file, int, delimiter=",", skiprows=1, usecols=range(2, 2 + len(qmatrix)))
peer = importlib.import_module(
    {"fast-mlsirm": "fast_mlsirm", "theta-irt": "theta"}.get(name.split()[0], "mirt")
)
started = time.perf_counter()

match name:
    case "mirt G-DINA":
        model, shares = importlib.import_module("mirt.models.cdm_advanced").fit_gdina(
            responses, qmatrix, max_iter=int(cap)
        )
        seconds = time.perf_counter() - started
        success = model.probability(model.attribute_patterns).T
        log_likelihood = np.log(
            np.exp(responses @ np.log(success) + (1 - responses) @ np.log1p(-success)) @ shares
        ).sum()
    case "fast-mlsirm G-DINA":
        log_likelihood = peer.fit_gdina(responses, qmatrix, max_iter=int(cap)).loglik_trace[-1]
    case "mirt 2PL":
        fit = peer.fit_mirt(responses, model="2PL", accelerate="squarem", compute_standard_errors=False)
        peer.fscores(fit, responses, method="EAP")
        log_likelihood = fit.log_likelihood
    case "fast-mlsirm 2PL":  # it returns the scores with the fit
        fit = peer.fit_2pl(responses, 1, max_iter=500, tol=1e-2, xi_points=1, xi_seed=0)
        log_likelihood = fit.loglik_trace[-1]
    case "theta-irt 2PL":
        fit = peer.fit(responses, "2PL")
        np.asarray(fit.score(responses, method="EAP")[0])
        log_likelihood = fit.loglik

print(seconds if name == "mirt G-DINA" else time.perf_counter() - started, -2 * float(log_likelihood))
