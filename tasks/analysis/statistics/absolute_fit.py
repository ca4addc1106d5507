"""How well each candidate, and the fit that diagnoses students, reproduces the responses."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
import polars as pl

from cdm_engine.findings import reason
from cdm_engine.statistics import M2, ItemFit, M2Test, PairResiduals, item_fit, pair_residuals
from cdm_engine.statistics.findings import item_findings, model_findings, pair_findings
from tasks.analysis.models.fits import Candidates, Diagnosis
from tasks.analysis.statistics.assessment import ObservedMargins
from tasks.intake.scores import Pooled
from tasks.runtime.rows import coded_column
from tasks.runtime.steps import Outputs, ReportProgress, step
from warehouse.schema.models import MODEL_FITS
from warehouse.schema.statistics import ABSOLUTE_FIT, ITEM_FIT, ITEM_PAIRS, MOST_ITEMS_FOR_ALL_PAIRS

PAIRS_AT_A_TIME = 100_000  # written in one part, to bound the memory: 3,000 items have 4.5 million


@step("Measuring each model's fit", ABSOLUTE_FIT, ITEM_FIT, ITEM_PAIRS)
def measure_fit(
    patterns: Pooled,
    margins: ObservedMargins,
    listed: Annotated[pl.DataFrame, MODEL_FITS],
    candidates: Candidates,
    posterior: Diagnosis,
    progress: ReportProgress,
) -> Outputs:
    test, items = M2Test(margins), patterns.items
    summaries, item_rows, kept = [], [], {}
    for model in (*listed["model"], "diagnostic"):
        progress()
        fit = posterior.by_point if model == "diagnostic" else candidates[model]
        is_graded = model == "diagnostic" and posterior.mastery_model == "graded"
        m2 = M2(reason=reason("statistics.graded_m2")) if is_graded else test(fit)
        kept[model], by_item = pair_residuals(margins, fit), item_fit(patterns, fit, margins)
        summaries.append({"model": model} | _summary(m2, kept[model], by_item))
        item_rows.append(pl.DataFrame({"model": model, "item": items} | vars(by_item)))
        if model == "diagnostic":
            yield from model_findings(m2, kept[model])
            yield from pair_findings(items, kept[model])
            yield from item_findings(items, by_item)
        elif len(items) > MOST_ITEMS_FOR_ALL_PAIRS:
            del kept[model]
    yield ABSOLUTE_FIT, summaries
    yield ITEM_FIT, pl.concat(item_rows)
    starts = range(0, len(margins.pairs.first), PAIRS_AT_A_TIME)
    yield ITEM_PAIRS, (_pair_rows(items, kept, slice(start, start + PAIRS_AT_A_TIME)) for start in starts)


def _summary(m2: M2, pairs: PairResiduals, by_item: ItemFit) -> dict[str, object]:
    return {
        "m2": m2.statistic,
        "m2_df": m2.df,
        "m2_p_value": m2.p_value,
        "rmsea2": m2.rmsea,
        "srmsr": pairs.srmsr,
        "chance_srmsr": pairs.chance_srmsr,
        "mean_item_rmsea": float(by_item.rmsea.mean()),
        "misfitting_pairs": int(pairs.is_significant.sum()),
        "reason": [m2.reason, reason("statistics.no_srmsr") if pairs.srmsr is None else None],
    }


def _pair_rows(items: Sequence[str], by_model: Mapping[str, PairResiduals], rows: slice) -> pl.DataFrame:
    frames, numbers = [], ("students", "observed", "expected", "z", "adjusted_p")
    for model, pairs in by_model.items():
        unknown = np.flatnonzero(np.isnan(pairs.observed[rows]))
        frame = pl.DataFrame({name: getattr(pairs, name)[rows] for name in numbers}, nan_to_null=True)
        reasons = pl.repeat(None, len(frame), dtype=pl.String, eager=True)
        frames.append(
            frame.with_columns(
                model=pl.lit(model),
                item=pl.Series(items).gather(pairs.first[rows]),
                other_item=pl.Series(items).gather(pairs.second[rows]),
                residual=pl.col("observed") - pl.col("expected"),
                reason=reasons.scatter(unknown, coded_column(pairs.reason[rows][unknown])),
            )
        )
    return pl.concat(frames)
