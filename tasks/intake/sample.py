"""A run's students as a sample: their weights, and the schools that they were drawn in."""

from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np
import polars as pl

from cdm_engine.arrays import FloatArray, IntArray, ratio
from cdm_engine.data.survey import Replicates, Sample, Sampling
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
UNSTATED_METHOD = (
    "Replicate weights do not show how they were made, and every standard error depends on that. Under "
    '[groups], set `method` to "JK1", "JK2", "BRR" or "bootstrap", or to "Fay" with its `rho` (0.5 in PISA). '
    f"For a stratified jackknife (JKn), list {RSCALES}. "
    "For any other method, give the `scale` that the survey's documentation states."
)


class Design(NamedTuple):
    """The columns that say how the students were drawn."""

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
) -> Design:
    """The cluster is the group column that the study names, or with weights the one that names the school."""

    def spelt(*names: str | None) -> tuple[str, ...]:
        return tuple(groups[place] for name in names if name and (place := find(groups, [name])) is not None)

    place = find(groups, [cluster] if cluster else SCHOOL_HEADINGS * bool(weight))
    return Design(
        weight, None if place is None else groups[place], spelt(zone, half), spelt(*replicates), factors
    )


DesignColumns = Annotated[Design, design_columns]
Students = Annotated[pl.DataFrame, STUDENTS]


def sample(students: pl.DataFrame, design: Design) -> Sample:
    """A student without a school is a cluster of one."""
    clusters = None
    if design.cluster and students[design.cluster].n_unique() > 1:
        alone = pl.int_range(students.height, eager=True) + students.height + 1
        clusters = students[design.cluster].rank("dense").cast(pl.Int64).fill_null(alone).to_numpy()
    weights = students["weight"].to_numpy()
    replicates = _replicates(students, design)
    if replicates and clusters is None:
        clusters = _drawn_together(weights, replicates.weights)
    has_factors = replicates and len(replicates.factors)  # without them, only the clusters can be used
    return Sample(students["pattern"].to_numpy(), weights, clusters, replicates if has_factors else None)


def _drawn_together(weights: FloatArray, replicated: FloatArray) -> IntArray:
    """Clusters of those whom every replicate treats alike, to within a quarter of the deepest cut."""
    moves = ratio(replicated, weights, 1) - 1
    return np.unique((2 * moves / (-moves.min() or 1)).round().astype(int), axis=1, return_inverse=True)[1]


def _replicates(students: pl.DataFrame, design: Design) -> Replicates | None:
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
    if (replicated == weights).all() or are_multipliers or abs(np.median(means / weights) - 1) > 0.2:
        raise Refusal(
            "Replicate weights must vary around the full weight. If they are multipliers, multiply each by "
            "the student's weight. If not, check `weight` under [responses]."
        )
    return Replicates(replicated, np.array(design.factors))


def complex_sample(students: Students, design: DesignColumns, patterns: Pooled) -> Sample | None:
    """None if they weigh the same and were drawn one by one. Later scripts have no part in it."""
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


# Without the groups that play no part in it, so that naming one more refits nothing.
SAMPLE = replace(archive("sample", _sample_arrays, _sample_from), is_personal=True)
ComplexSample = Annotated[Sample | None, SAMPLE]


@step("Checking the groups", SAMPLE)
def check_groups(
    drawn: Annotated[Sample | None, complex_sample],
    design: DesignColumns,
    columns: Annotated[tuple[str, ...], Setting("responses.groups")],
    settings: Annotated[GroupSettings, Setting("groups")],
) -> Outputs:
    """Before any fit, so that a slip in the settings costs no time."""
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
