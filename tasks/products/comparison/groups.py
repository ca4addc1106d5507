"""Each group's own change since earlier years, in mean ability and in mastery.

It reads only the figures that each year published for its groups, and no student's row. So whatever those
hide, round or keep from an earlier release, this does too, and an erasure leaves nothing behind in it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl

from cdm_engine.arrays import FloatArray
from cdm_engine.data.survey import Z
from cdm_engine.groups.changes import Figures, ability_errors, are_renamed, margins, mastery_errors
from cdm_engine.linking import Scale
from tasks.analysis.models.linked_runs import LinkableRun
from tasks.products.comparison.pairs import LinkedPair
from tasks.products.comparison.trends import ScaledCohort, spanning
from warehouse.folders import Rows
from warehouse.readers.names import fold
from warehouse.schema.comparisons import GROUP_CHANGES, STANDARDS
from warehouse.schema.diagnoses import SKILL_EVIDENCE
from warehouse.schema.groups import GROUP_MASTERY, GROUPS, KEY
from warehouse.schema.levels import LEVELS

MOST_YEARS = 4  # earlier ones that a year is set against; by judgement, as each costs all tests some power

Errors = Callable[[Figures, Figures], FloatArray]  # of the changes between the earlier and the later figures


def group_changes(placed: Mapping[int, ScaledCohort], pairs: Sequence[LinkedPair]) -> Rows:
    years = list(placed.values())
    figures = {each: _figures(each.cohort) for each in years if each.cohort.folder.has(GROUPS)}
    frames = [
        frame
        for place, after in enumerate(years)
        if after in figures
        for before in years[:place][-MOST_YEARS:]
        for frame in _between(before, after, figures, spanning(pairs, before.cohort.year, after.cohort.year))
    ]
    return _judged(_without_renamed(pl.concat(frames))) if frames else []


def _figures(cohort: LinkableRun) -> pl.DataFrame:
    """A row for each named group's mean ability, and for its mastery of each determined attribute.

    Students with no value are no group that lasts from year to year. A run that stored no `sampling_error`
    gives its whole interval instead, which is wider.
    """
    groups = cohort.read(GROUPS).drop_nulls("group_name")
    abilities = groups.select(
        *KEY,
        attribute=pl.lit(None, pl.String),
        value=pl.when(not cohort.shows_nothing).then("mean_ability"),
        error=_error_of("mean_ability"),
    )
    mastery = cohort.read(GROUP_MASTERY).filter(pl.col("attribute").is_in(list(cohort.mastery)))
    mastery = mastery.select(
        *KEY, "attribute", value="mastery", error=pl.coalesce("sampling_error", _error_of("mastery"))
    )
    about = groups.select(
        *KEY,
        "is_hidden",
        part=pl.col("weight") / cohort.read(LEVELS)["ability_students"].sum(),
        column=pl.col("grouped_by").replace({name: fold(name) for name in groups["grouped_by"].unique()}),
    )
    return pl.concat([abilities, mastery]).join(about, KEY, maintain_order="left")


def _error_of(column: str) -> pl.Expr:
    return (pl.col(f"{column}_high") - pl.col(f"{column}_low")) / (2 * Z)


def _between(
    before: ScaledCohort,
    after: ScaledCohort,
    figures: Mapping[ScaledCohort, pl.DataFrame],
    span: LinkedPair | None,
) -> Iterator[pl.DataFrame]:
    """For each measure, the later year's shown groups beside the earlier year's."""
    earlier, same = figures.get(before, figures[after].clear()), ("column", "group_name")
    later = figures[after].drop_nulls("value").drop("is_hidden")
    later = later.join(earlier.select(*same, "is_hidden").unique(), same, "left", maintain_order="left")
    for (attribute,), rows in later.group_by("attribute", maintain_order=True):
        own, errors = earlier.filter(pl.col("attribute").eq_missing(attribute)), None
        if span and attribute:
            errors = _of_mastery(span, attribute)
        elif span and span.link.scale:
            own, errors = _on_scale_of(after, before, own), _of_ability(span.link.scale, before, after)
        rows = rows.join(own.select(*same, *Figures._fields), same, "left", suffix="_before")
        sides = (
            Figures(*(rows[name + end].to_numpy() for name in Figures._fields)) for end in ("_before", "")
        )
        yield rows.select(
            *KEY,
            "attribute",
            "is_hidden",
            from_year=before.cohort.year,
            to_year=after.cohort.year,
            from_value=pl.when(bool(errors)).then("value_before"),
            to_value="value",
            error=pl.Series(errors(*sides) if errors else np.full(rows.height, np.nan), nan_to_null=True),
            is_linked=bool(errors),
        )


def _on_scale_of(after: ScaledCohort, before: ScaledCohort, abilities: pl.DataFrame) -> pl.DataFrame:
    """The earlier year's abilities in the later year's units. On one standard they stay as they are."""
    (old_shift, old_stretch), (shift, stretch) = before.line, after.line
    value = (old_shift - shift + old_stretch * pl.col("value")) / stretch
    return abilities.with_columns(value=value, error=pl.col("error") * old_stretch / stretch)


def _of_ability(scale: Scale, before: ScaledCohort, after: ScaledCohort) -> Errors:
    """The errors of changes in ability. A link's own are in the earlier cohort's standard deviations."""
    units = np.array([before.deviation / after.line[1], 1])
    covariance = np.outer(units, units) * np.add(scale.sampling, scale.linking)
    return partial(ability_errors, covariance=covariance, mean=ScaledCohort.alone(after.cohort).mean)


def _of_mastery(span: LinkedPair, attribute: str) -> Errors | None:
    """The errors of changes in mastery, or None unless one standard and model gave both years' figures."""
    change = next((each.estimate for each in span.link.determined if each.attribute == attribute), None)
    if not (change and all(_is_measured_alike(pair, attribute) for pair in span.via)):
        return None
    # The published change can lie a little apart from the anchors' estimate.
    return partial(mastery_errors, variance=change.variance + change.offset**2, mastery=change.after)


def _is_measured_alike(pair: LinkedPair, attribute: str) -> bool:
    standard = pair.after.read(STANDARDS).filter(attribute=attribute)["standard_run_id"]
    methods = {(run.method, *run.read(SKILL_EVIDENCE)["mastery_model"]) for run in (pair.before, pair.after)}
    return pair.before.calibration_id in standard and len(methods) == 1


def _without_renamed(rows: pl.DataFrame) -> pl.DataFrame:
    """Drops the earlier figures of any column whose names stand for other groups in that year."""
    pair = ("grouped_by", "from_year", "to_year")
    abilities = rows.filter(pl.col("attribute").is_null()).drop_nulls("error")
    renamed = [
        pl.all_horizontal(pl.col(name) == value for name, value in zip(pair, key, strict=True))
        for key, own in abilities.group_by(pair)
        if are_renamed(*own.select("from_value", "to_value", "error").to_numpy().T)
    ]
    rows = rows.with_columns(is_renamed=pl.any_horizontal(False, *renamed))
    return rows.with_columns(pl.when(~pl.col("is_renamed")).then(pl.col("from_value", "error")))


def _judged(rows: pl.DataFrame) -> pl.DataFrame:
    """Adds the verdicts. A group's changes up to one year share a report, so they are one family of tests."""
    tests = rows.select(pl.col("error").count().over(*KEY, "to_year").clip(1)).to_series().to_numpy()
    rows = rows.with_columns(
        change=pl.col("to_value") - pl.col("from_value"),
        margin=pl.Series(margins(rows["error"].to_numpy(), tests), nan_to_null=True),
    )
    change, reach = pl.col("change"), Z * pl.col("error")
    most = pl.when(pl.col("attribute").is_null()).then(np.inf).otherwise(1)
    verdicts = {
        "unlinked": ~pl.col("is_linked"),
        "renamed": pl.col("is_renamed"),
        "absent": pl.col("is_hidden").is_null(),
        "hidden": pl.col("is_hidden"),
        "rose": change > pl.col("margin"),
        "fell": change < -pl.col("margin"),
        "unclear": change.is_not_null(),
    }
    rows = rows.with_columns(
        verdict=pl.coalesce(
            *(pl.when(is_so).then(pl.lit(name)) for name, is_so in verdicts.items()), pl.lit("unlinked")
        ),
        change_low=(change - reach).clip(-most, most),
        change_high=(change + reach).clip(-most, most),
    )
    return rows.select(each.name for each in GROUP_CHANGES.columns).sort(GROUP_CHANGES.key)
