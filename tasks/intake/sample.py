"""A run's students as a sample: their weights, and the schools that they were drawn in."""

from typing import NamedTuple

import numpy as np
import polars as pl

from cdm_engine import weighting
from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.statistics.sampling import Sampling
from tasks.inputs import patterns, qmatrix
from tasks.mastery import read_mastery
from tasks.run import Run
from tasks.study import Study
from warehouse.folders import Folder
from warehouse.readers.names import find
from warehouse.schema.diagnoses import PATTERN_MASTERY
from warehouse.schema.inputs import STUDENTS

SCHOOL_HEADINGS = ("school", "school id", "schoolid", "idschool", "school code", "school name", "学校")


class Sample(NamedTuple):
    """One entry per student."""

    pattern: IntArray
    weights: FloatArray
    clusters: IntArray | None


def cluster_column(study: Study) -> str | None:
    """The group column that the study names, or with weights the one that names the school."""
    wanted = (
        [study.groups.cluster] if study.groups.cluster else SCHOOL_HEADINGS * bool(study.responses.weight)
    )
    place = find(study.responses.groups, wanted)
    return None if place is None else study.responses.groups[place]


def sample(students: pl.DataFrame, study: Study) -> Sample:
    """A student without a school is a cluster of one."""
    clusters = None
    if (column := cluster_column(study)) and students[column].n_unique() > 1:
        alone = pl.int_range(students.height, eager=True) + students.height + 1
        clusters = students[column].rank("dense").cast(pl.Int64).fill_null(alone).to_numpy()
    return Sample(students["pattern"].to_numpy(), students["weight"].to_numpy(), clusters)


def sampling(run: Run) -> Sampling:
    return stored_sampling(run.folder, run.study)


def stored_sampling(folder: Folder, study: Study) -> Sampling:
    """Scripts that were added after the fit have no part in it."""
    pooled = patterns(folder)
    if not (study.responses.weight or cluster_column(study)):
        return Sampling.of(pooled)
    drawn = sample(folder.read(STUDENTS).filter(pl.col("pattern") < len(pooled.index)), study)
    return Sampling.of(pooled, drawn.weights, drawn.clusters, drawn.pattern)


def design_effects(run: Run) -> FloatArray:
    """(attributes,) for the cohort's mastery; 1 without weights or clusters."""
    if not (run.study.responses.weight or cluster_column(run.study)):
        return np.ones(len(qmatrix(run).attributes))
    drawn = sample(run.read(STUDENTS), run.study)
    return weighting.design_effects(
        read_mastery(run, PATTERN_MASTERY)[drawn.pattern], drawn.weights, drawn.clusters
    )
