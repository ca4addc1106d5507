"""Run by the peers' Python: prints the seconds and the deviance of one fit, without reading or imports."""

import importlib
import sys
import time

import numpy as np

name, responses_file, qmatrix_file, cap = sys.argv[1:]
qmatrix = np.loadtxt(qmatrix_file, str, delimiter=",", skiprows=1)[:, 1:].astype(int)
responses = np.loadtxt(responses_file, int, delimiter=",", skiprows=1, usecols=range(2, 2 + len(qmatrix)))
modules = {"cogpath": "cdm_engine", "fast-mlsirm": "fast_mlsirm", "mirt": "mirt", "theta-irt": "theta"}
peer = importlib.import_module(modules[name.split()[0]])

# The 21 nodes of mirt and fast-mlsirm understate a 2PL's deviance by 16, so their fits are scored on these.
NODES = np.linspace(-7, 7, 141)[:, None]
NORMAL = np.exp(-(NODES[:, 0] ** 2) / 2) / np.exp(-(NODES**2) / 2).sum()


def log_likelihood(success: np.ndarray, shares: np.ndarray) -> float:
    """`success` is states, or nodes, by items. In parts, so that the peak memory stays the peer's."""
    return sum(
        np.log(np.exp(part @ np.log(success.T) + (1 - part) @ np.log1p(-success.T)) @ shares).sum()
        for part in np.array_split(responses, 100)
    )


started = time.perf_counter()
match name:
    case "cogpath G-DINA":
        fit = peer.fit(responses, qmatrix)
        ended, reached = time.perf_counter(), -fit.deviance / 2
    case "mirt G-DINA":
        fit_gdina = importlib.import_module("mirt.models.cdm_advanced").fit_gdina
        model, shares = fit_gdina(responses, qmatrix, max_iter=int(cap))
        ended = time.perf_counter()
        reached = log_likelihood(model.probability(model.attribute_patterns), shares)
    case "fast-mlsirm G-DINA":
        fit = peer.fit_gdina(responses, qmatrix, max_iter=int(cap))
        ended, reached = time.perf_counter(), fit.loglik_trace[-1]
    case "mirt 2PL":
        fit = peer.fit_mirt(responses, model="2PL", accelerate="squarem", compute_standard_errors=False)
        peer.fscores(fit, responses, method="EAP")
        ended, reached = time.perf_counter(), log_likelihood(fit.model.probability(NODES), NORMAL)
    case "fast-mlsirm 2PL":  # it returns the scores with the fit
        fit = peer.fit_2pl(responses, 1, max_iter=500, tol=1e-2, xi_points=1, xi_seed=0)
        ended, logits = time.perf_counter(), NODES @ fit.loading.T + fit.intercept
        reached = log_likelihood(1 / (1 + np.exp(-logits)), NORMAL)
    case "theta-irt 2PL":
        fit = peer.fit(responses, "2PL")
        np.asarray(fit.score(responses, method="EAP")[0])
        ended, reached = time.perf_counter(), fit.loglik

print(ended - started, -2 * float(reached))
