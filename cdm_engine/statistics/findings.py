"""Turns statistics into findings. In a large cohort every test is significant, so effect size decides."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from cdm_engine.findings import Finding, note, reason, warning
from cdm_engine.statistics.m2 import M2
from cdm_engine.statistics.reliability import AttributeReliability
from cdm_engine.statistics.residuals import (
    LARGE_RESIDUAL,
    MISFIT,
    SIGNIFICANT,
    ItemFit,
    PairResiduals,
    is_misfit,
)
from cdm_engine.statistics.wald import SAME, WaldTest

RELIABLE = 0.7  # the conventional least reliability


def wald_findings(tests: Sequence[WaldTest], level: float) -> Iterator[Finding]:
    reduced = {(test.item, test.step) for test in tests if test.accepts(level)}
    unsure = (test for test in tests if test.reason not in (None, SAME) or (test.p_value or 0) > level)
    if names := list(dict.fromkeys(test.item for test in unsure if (test.item, test.step) not in reduced)):
        yield note("items.wald_undecided", "Wald tests", items=names)


def model_findings(m2: M2, pairs: PairResiduals) -> Iterator[Finding]:
    signs = []
    if pairs.srmsr and pairs.chance_srmsr and pairs.srmsr > np.hypot(MISFIT, pairs.chance_srmsr):
        signs.append(reason("fit.srmsr", srmsr=pairs.srmsr, chance=pairs.chance_srmsr))
    if m2.rmsea and m2.rmsea > MISFIT and (m2.p_value or 0) < SIGNIFICANT:
        signs.append(reason("fit.rmsea", rmsea=m2.rmsea))
    if signs:
        yield warning("fit.poor", "model fit", signs=signs, limit=MISFIT)


def pair_findings(items: Sequence[str], pairs: PairResiduals) -> Iterator[Finding]:
    significant: list[int] = np.flatnonzero(pairs.is_significant).tolist()
    residuals = dict(zip(significant, pairs.observed[significant] - pairs.expected[significant], strict=True))
    missed = [
        reason("fit.pair", first=items[pairs.first[n]], second=items[pairs.second[n]], residual=residual)
        for n, residual in sorted(residuals.items(), key=lambda pair: -abs(pair[1]))
        if abs(residual) > LARGE_RESIDUAL
    ]
    if missed:
        yield warning("fit.pairs", "item pairs", pairs=missed)


def item_findings(items: Sequence[str], fit: ItemFit) -> Iterator[Finding]:
    poor = [n for n in np.argsort(-fit.rmsea) if is_misfit(fit.rmsea[n], fit.chance_rmsea[n])]
    if misfits := [reason("fit.item", item=items[n], rmsea=fit.rmsea[n]) for n in poor]:
        yield warning("fit.items", "item fit", items=misfits, limit=MISFIT)


def reliability_findings(
    alpha: float | None, attributes: Iterable[AttributeReliability]
) -> Iterator[Finding]:
    if alpha is not None and alpha < RELIABLE:
        yield warning("items.low_alpha", "reliability", alpha=alpha, limit=RELIABLE)
    for each in attributes:
        if each.reliability is not None and each.reliability < RELIABLE:
            yield warning(
                "skills.unreliable",
                each.attribute,
                attribute=each.attribute,
                reliability=each.reliability,
                limit=RELIABLE,
                misjudged=1 - each.accuracy,
            )
