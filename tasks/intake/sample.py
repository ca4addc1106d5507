"""A run's students as a sample: their weights, and the schools that they were drawn in."""

from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np
import polars as pl

from cdm_engine.arrays import FloatArray, IntArray, ratio
from cdm_engine.data.survey import Replicates, Sample, Sampled, Sampling
from cdm_engine.findings import note, warning
from cdm_engine.storage import Arrays
from tasks.intake.scores import Pooled
from tasks.runtime.steps import Outputs, Setting, archive, step
from tasks.study.sections import RSCALES, GroupSettings
from warehouse.errors import Refusal
from warehouse.readers.layout.students import HEAVIEST
from warehouse.readers.names import find, listing
from warehouse.schema.inputs import STUDENTS

SCHOOL_HEADINGS = ("school", "school id", "schoolid", "idschool", "school code", "school name", "学校")
# How far the replicates' mean may lie from the full weight, relatively, for the median student. It was set by
# judgement: the two nearly agree under every usual method, so a larger gap means the wrong weight column.
REPLICATE_TOLERANCE = 0.2
UNSTATED_METHOD = (
    "Replicate weights do not show how they were made, and every standard error depends on that. Under "
    '[groups], set `method` to "JK1", "JK2", "BRR" or "bootstrap", or to "Fay" with its `rho` (0.5 in PISA). '
    f"For a stratified jackknife (JKn), list {RSCALES}. "
    "For any other method, give the `scale` that the survey's documentation states."
)


class DesignVariables(NamedTuple):
    """The columns that describe the survey design."""

    weight: str | None
    cluster: str | None
    halves: tuple[str, ...]  # the jackknife zone, and the half of it
    replicates: tuple[str, ...]
    factors: tuple[float, ...]  # of the replicates


def design_columns(
    groups: Annotated[tuple[str, ...], Setting("responses.groups")],
    weight: Annotated[str | None, Setting("responses.weight")],
    cluster: Annotated[str | None, Setting("groups.cluster")],
    zone: Annotated[str | None, Setting("groups.zone")],
    half: Annotated[str | None, Setting("groups.half")],
    replicates: Annotated[tuple[str, ...], Setting("groups.replicates")],
    factors: Annotated[tuple[float, ...], Setting("groups.factors")],
) -> DesignVariables:
    """Finds the design's columns.

    If the study has weights but names no cluster, a school column serves as one.
    """

    def spelt(*names: str | None) -> tuple[str, ...]:
        return tuple(groups[place] for name in names if name and (place := find(groups, [name])) is not None)

    place = find(groups, [cluster] if cluster else SCHOOL_HEADINGS * bool(weight))
    return DesignVariables(
        weight, None if place is None else groups[place], spelt(zone, half), spelt(*replicates), factors
    )


DesignColumns = Annotated[DesignVariables, design_columns]
StudentRows = Annotated[pl.DataFrame, STUDENTS]


def sample(students: pl.DataFrame, design: DesignVariables) -> Sample:
    """The students' patterns, weights, clusters and replicate weights.

    A student with no cluster forms their own.
    """
    clusters = None
    if design.cluster and students[design.cluster].n_unique() > 1:
        alone = pl.int_range(students.height, eager=True) + students.height + 1
        clusters = students[design.cluster].rank("dense").cast(pl.Int64).fill_null(alone).to_numpy()
    weights = students["weight"].to_numpy()
    replicates = _replicates(students, design)
    if replicates and clusters is None:
        clusters = _implied_clusters(weights, replicates.weights)
    has_factors = replicates and len(replicates.factors)  # without them, only the clusters can be used
    return Sample(students["pattern"].to_numpy(), weights, clusters, replicates if has_factors else None)


def _implied_clusters(weights: FloatArray, replicated: FloatArray) -> IntArray:
    """Infers clusters from replicate weights.

    Students share a cluster if every replicate scales their weights alike, to within a quarter of the largest
    reduction.
    """
    moves = ratio(replicated, weights, 1) - 1
    return np.unique((2 * moves / (-moves.min() or 1)).round().astype(int), axis=1, return_inverse=True)[1]


def _replicates(students: pl.DataFrame, design: DesignVariables) -> Replicates | None:
    weights = students["weight"].to_numpy()
    if design.halves:
        zones, halves = (students[column].rank("dense") for column in design.halves)
        if zones.has_nulls() or halves.has_nulls() or halves.max() != 2:
            zone, half = design.halves
            raise Refusal(
                f"Every student needs a zone in {zone}, and one of two values, such as 0 or 1, in {half}."
            )
        return Replicates.of_zones(weights, zones.to_numpy(), halves.to_numpy() == 2)
    if not design.replicates:
        return None
    numbers = students.select(pl.col(design.replicates).str.replace(",", ".").cast(pl.Float64, strict=False))
    if faulty := [each.name for each in numbers if not each.is_between(0, HEAVIEST).fill_null(False).all()]:
        raise Refusal(f"Every student needs a replicate weight of 0 or more in {listing(faulty)}.")
    replicated = numbers.to_numpy().T
    means = replicated.mean(axis=0)
    are_multipliers = np.abs(means - 1).sum() < np.abs(means - weights).sum() / 2
    if (
        (replicated == weights).all()
        or are_multipliers
        or abs(np.median(means / weights) - 1) > REPLICATE_TOLERANCE
    ):
        raise Refusal(
            "Replicate weights must vary around the full weight. If they are multipliers, multiply each by "
            "the student's weight. If not, check `weight` under [responses]."
        )
    return Replicates(replicated, np.array(design.factors))


def complex_sample(students: StudentRows, design: DesignColumns, patterns: Pooled) -> Sample | None:
    """The survey sample, or None for a simple random one. The scripts of amendments are left out."""
    return sample(students.filter(pl.col("pattern") < len(patterns.index)), design) if any(design) else None


def _sample_arrays(drawn: Sample | None) -> Arrays:
    arrays = drawn._asdict() if drawn else {}
    arrays |= dict(zip(("replicates", "factors"), arrays.get("replicates") or (), strict=False))
    return {name: np.asarray(own) for name, own in arrays.items() if own is not None}


def _sample_from(arrays: Arrays) -> Sample | None:
    if "rows" not in arrays:
        return None
    replicates = Replicates(arrays["replicates"], arrays["factors"]) if "factors" in arrays else None
    return Sample(arrays["rows"], arrays["weights"], arrays.get("clusters"), replicates)


# It holds only the design's columns, so that naming one more group column refits no model.
SAMPLE = replace(archive("sample", _sample_arrays, _sample_from), is_personal=True)
ComplexSample = Annotated[Sample | None, SAMPLE]


@step("Checking the groups", SAMPLE)
def check_groups(
    drawn: Annotated[Sample | None, complex_sample],
    design: DesignColumns,
    columns: Annotated[tuple[str, ...], Setting("responses.groups")],
    settings: Annotated[GroupSettings, Setting("groups")],
) -> Outputs:
    """Checks the groups and the design before any model is fitted, so that a wrong setting costs no time."""
    named = [*(settings.dif or ()), *settings.allow_for, *filter(None, [settings.cluster])]
    if unknown := [name for name in named if find(columns, [name]) is None]:
        raise Refusal(f"[groups] names {listing(unknown)}. Add that to `groups` under [responses] too.")
    if design.replicates and not design.factors:
        raise Refusal(UNSTATED_METHOD)
    yield SAMPLE, drawn
    if drawn and drawn.replicates:
        factors = drawn.replicates.factors
        span = "–".join(f"{each:.4g}" for each in sorted({factors.min(), factors.max()}))
        yield note("groups.replicated", "clusters", n=len(factors), factor=span)
    elif drawn and drawn.clusters is not None:
        yield note("groups.clustered", "clusters", column=design.cluster)
    elif design.weight:
        yield warning("settings.no_clusters", "clusters")


def survey_design(patterns: Pooled, drawn: ComplexSample) -> Sampling:
    return (
        Sampling.of(patterns, drawn.weights, drawn.clusters, drawn.rows, drawn.replicates)
        if drawn
        else Sampling.of(patterns)
    )


SurveyDesign = Annotated[Sampling, survey_design]


def sampled(patterns: Pooled, sampling: SurveyDesign) -> Sampled:
    return Sampled(patterns, sampling)


Students = Annotated[Sampled, sampled]
