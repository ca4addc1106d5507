"""Compares the groups of one column within those of another."""

from collections.abc import Iterator
from itertools import compress
from typing import Annotated

import numpy as np
import polars as pl

from cdm_engine import Posterior
from cdm_engine.arrays import FloatArray
from cdm_engine.data.survey import Sample
from cdm_engine.findings import warning
from cdm_engine.groups import adjusted_gaps, disattenuated
from tasks.analysis.groups.membership import Everyone, Grouping, Groupings
from tasks.analysis.groups.results import Row, Scores, spans, with_interval
from tasks.analysis.models.fits import POSTERIOR
from tasks.analysis.verdicts import probabilities
from tasks.runtime.sources import Setting
from tasks.runtime.steps import Outputs, step
from warehouse.readers.names import find
from warehouse.schema.diagnoses import PATTERN_MASTERY
from warehouse.schema.groups import GROUP_GAPS

MOST_GROUPS = 100


@step("Comparing groups within other groups", GROUP_GAPS, when=lambda study: study.groups.allow_for)
def adjust_gaps(
    groupings: Groupings,
    everyone: Everyone,
    scores: Scores,
    by_pattern: Annotated[pl.DataFrame, PATTERN_MASTERY],
    allow_for: Annotated[tuple[str, ...], Setting("groups.allow_for")],
    posterior: Annotated[Posterior | None, POSTERIOR] = None,
) -> Outputs:
    values = scores[everyone.rows]
    measures: list[Row] = [{"measure": name, "attribute": None} for name in ("total", "ability")]
    if posterior and (known := posterior.is_determined).any():
        spread = np.atleast_2d(np.cov(posterior.fit.states[:, known].T, aweights=posterior.shares, bias=True))
        mastery = disattenuated(probabilities(by_pattern)[:, known][everyone.rows], everyone.weights, spread)
        values = np.hstack([values, mastery])
        measures += [
            {"measure": "mastery", "attribute": name}
            for name in compress(posterior.fit.qmatrix.attributes, known)
        ]
    rows = []
    for other in (each for each in groupings if find(allow_for, [each.column]) is not None):
        for grouping in (each for each in groupings if each is not other):
            column = grouping.column
            if len(grouping.names) > MOST_GROUPS:
                yield warning(
                    "groups.too_many_gaps", column, column=column, other=other.column, most=MOST_GROUPS
                )
            elif found := list(_rows(everyone, values, measures, grouping, other)):
                rows += found
            else:
                yield warning("groups.confounded", column, column=column, other=other.column)
    yield GROUP_GAPS, rows


def _rows(
    everyone: Sample, values: FloatArray, measures: list[Row], grouping: Grouping, other: Grouping
) -> Iterator[Row]:
    is_comparable, gaps, errors = adjusted_gaps(everyone, values, grouping.codes, other.codes)
    leads, widths = values - np.average(values, axis=0, weights=everyone.weights), spans(values, everyone)
    for code, name in enumerate(grouping.names):
        if is_comparable[code] and name in grouping.shown:
            own, rounding = grouping.codes == code, grouping.rounding[name]
            raw = np.average(leads[own], axis=0, weights=everyone.weights[own])
            for k, (measure, span) in enumerate(zip(measures, widths, strict=True)):
                row = {"allowing_for": other.column, "raw_gap": rounding.value(raw[k], span)}
                gap = with_interval("gap", gaps[code, k], errors[code, k], rounding, span)
                yield grouping.label(name) | measure | row | gap
