"""How well each candidate, and the fit that diagnoses students, reproduces the responses."""

from collections.abc import Sequence

import polars as pl

from cdm_engine.statistics import M2, ItemFit, M2Test, Margins, PairResiduals, item_fit, pair_residuals
from cdm_engine.statistics.findings import item_findings, model_findings, pair_findings
from tasks.fits import DIAGNOSTIC, stored_fit
from tasks.inputs import patterns
from tasks.run import Run
from warehouse.schema.models import MODEL_FITS
from warehouse.schema.statistics import ABSOLUTE_FIT, ITEM_FIT, ITEM_PAIRS, MOST_ITEMS_FOR_ALL_PAIRS

NO_SRMSR = "SRMSR needs a pair of items that vary and that four students answered."


def write_absolute_fit(run: Run, margins: Margins) -> None:
    test, items = M2Test(margins), margins.patterns.items
    summaries, item_rows, pair_rows = [], [], []
    for model in [*run.read(MODEL_FITS)["model"], DIAGNOSTIC]:
        run.checkpoint()
        fit, named = stored_fit(run, model), pl.lit(model).alias("model")
        m2, pairs, by_item = test(fit), pair_residuals(margins, fit), item_fit(patterns(run), fit, margins)
        summaries.append({"model": model} | _summary(m2, pairs, by_item))
        item_rows.append(pl.DataFrame({"item": items} | vars(by_item)).lazy().with_columns(named))
        if model == DIAGNOSTIC or len(items) <= MOST_ITEMS_FOR_ALL_PAIRS:
            pair_rows.append(_pair_rows(items, pairs).with_columns(named))
        if model == DIAGNOSTIC:
            found = [*model_findings(m2, pairs), *pair_findings(items, pairs), *item_findings(items, by_item)]
            run.note("fit", found)
    run.write(ABSOLUTE_FIT, summaries)
    run.write(ITEM_FIT, pl.concat(item_rows).collect())
    run.write(ITEM_PAIRS, pl.concat(pair_rows).collect())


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
        "reason": " ".join(filter(None, [m2.reason, NO_SRMSR if pairs.srmsr is None else None])) or None,
    }


def _pair_rows(items: Sequence[str], pairs: PairResiduals) -> pl.LazyFrame:
    numbers = ("students", "observed", "expected", "residual", "z", "adjusted_p")
    names = {
        "item": pl.Series(items).gather(pairs.first),
        "other_item": pl.Series(items).gather(pairs.second),
        "reason": pl.Series(pairs.reason.tolist(), dtype=pl.String),
    }
    return pl.DataFrame(names | {name: getattr(pairs, name) for name in numbers}, nan_to_null=True).lazy()
