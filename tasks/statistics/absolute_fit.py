"""How well each candidate, and the fit that diagnoses students, reproduces the responses."""

from collections.abc import Sequence
from typing import Annotated

import polars as pl

from cdm_engine.findings import reason
from cdm_engine.statistics import M2, ItemFit, M2Test, PairResiduals, item_fit, pair_residuals
from cdm_engine.statistics.findings import item_findings, model_findings, pair_findings
from tasks.intake.scores import Pooled
from tasks.models.fits import Candidates, DiagnosticFit
from tasks.runtime.rows import coded_column
from tasks.runtime.sources import Progress
from tasks.runtime.steps import Outputs, step
from tasks.statistics.assessment import ObservedMargins
from warehouse.schema.models import MODEL_FITS
from warehouse.schema.statistics import ABSOLUTE_FIT, ITEM_FIT, ITEM_PAIRS, MOST_ITEMS_FOR_ALL_PAIRS


@step("Measuring each model's fit", ABSOLUTE_FIT, ITEM_FIT, ITEM_PAIRS)
def measure_fit(
    patterns: Pooled,
    margins: ObservedMargins,
    listed: Annotated[pl.DataFrame, MODEL_FITS],
    candidates: Candidates,
    diagnostic: DiagnosticFit,
    progress: Progress,
) -> Outputs:
    test, items = M2Test(margins), patterns.items
    summaries, item_rows, pair_rows = [], [], []
    for model, fit in (
        {name: candidates[name] for name in listed["model"]} | {"diagnostic": diagnostic}
    ).items():
        progress()
        m2, pairs, by_item = test(fit), pair_residuals(margins, fit), item_fit(patterns, fit, margins)
        summaries.append({"model": model} | _summary(m2, pairs, by_item))
        item_rows.append(pl.DataFrame({"model": model, "item": items} | vars(by_item)))
        if fit is diagnostic or len(items) <= MOST_ITEMS_FOR_ALL_PAIRS:
            pair_rows.append(_pair_rows(items, pairs).with_columns(model=pl.lit(model)))
        if fit is diagnostic:
            yield from (
                *model_findings(m2, pairs),
                *pair_findings(items, pairs),
                *item_findings(items, by_item),
            )
    yield ABSOLUTE_FIT, summaries
    yield ITEM_FIT, pl.concat(item_rows)
    yield ITEM_PAIRS, pl.concat(pair_rows)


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


def _pair_rows(items: Sequence[str], pairs: PairResiduals) -> pl.DataFrame:
    numbers = ("students", "observed", "expected", "residual", "z", "adjusted_p")
    names = {
        "item": pl.Series(items).gather(pairs.first),
        "other_item": pl.Series(items).gather(pairs.second),
        "reason": coded_column(pairs.reason),
    }
    return pl.DataFrame(names | {name: getattr(pairs, name) for name in numbers}, nan_to_null=True)
