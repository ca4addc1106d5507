"""What the screening adds to the gate's profiles."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from cdm_engine.data.qmatrix import QMatrix
from expectations.key_profiles import KeyedItem, count_options
from expectations.screening.pages import page_profile
from expectations.screening.parts import Division, part_profile
from expectations.screening.scripts import Scripts
from expectations.screening.zeros import zero_figures
from warehouse.readers.scoring.scores import Scores


class Screening(NamedTuple):
    zeros: dict[str, Any]  # figures of the `cohort` profile
    parts: list[dict[str, Any]]
    pages: list[dict[str, Any]]


def screen(scores: Scores, booklets: Mapping[str, Sequence[KeyedItem]], qmatrix: QMatrix | None) -> Screening:
    students, origins = scores.answers.students, scores.answers.origins
    if origins is None or not scores.items:
        return Screening({"zeros": 0}, [], [])
    options = {
        item.name: count
        for form in booklets.values()
        for count in [count_options(form)]
        for item in form
        if item.is_choice
    }
    skills = [list(compress(qmatrix.items, row)) for row in qmatrix.entries.T] if qmatrix else []
    items = {item: scores.marked[item] for item in scores.items}
    scripts = Scripts(items, origins, students["student_id"], options, skills)
    zeros = zero_figures(scripts)
    is_kept = scripts.credits > 0 if zeros["zero_evidence"] >= 1 else np.ones(students.height, bool)
    parts = part_profile(scripts, _divisions(scores, origins), is_kept)
    return Screening(zeros, list(parts), list(page_profile(scripts)))


def _divisions(scores: Scores, origins: pl.DataFrame) -> list[Division]:
    """The likeliest cause first."""
    students = scores.answers.students
    groups = students.drop("student_id", "booklet_sat", "weight")
    booklet = scores.paper.settings.booklet or "booklet"
    return [
        Division(booklet, students["booklet_sat"], is_dealt=True),
        *([Division("version", origins["version"], is_dealt=True)] if "version" in origins else []),
        Division(None, origins["file"]),
        *(Division(group.name, group) for group in groups),
    ]
