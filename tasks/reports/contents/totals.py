"""The marks behind the cohort's results: on each skill's questions, and at each level."""

from statistics import fmean

import numpy as np

from tasks.reports.contents.results import Results
from tasks.runtime.stored import by
from warehouse.schema.diagnoses import PATTERN_STATES
from warehouse.schema.inputs import ITEMS, PATTERNS
from warehouse.schema.levels import PATTERN_LEVELS
from warehouse.schema.statistics import ITEM_STATISTICS

USUAL = (0.1, 0.9)  # the quantiles that bound a level's usual totals; its extremes would be single students'


def facility(results: Results) -> dict[str, float]:
    """The share of the marks on each skill's items that students earned."""
    worth = {row.item: row.max_score for row in results.tables[ITEMS]}
    statistics = by("item", results.tables[ITEM_STATISTICS])
    return {
        name: fmean(
            [statistics[item].share_correct for item in items],
            [worth[item] * statistics[item].students for item in items],
        )
        for name, items in results.items_of.items()
    }


def usual_totals(results: Results) -> dict[int, list[float]]:
    """The range of totals that holds the middle 80% of each level, unless it has too few students to show."""
    read = results.tables.folder.read
    rows = read(PATTERNS).select("pattern", "students", "weight")
    rows = rows.join(read(PATTERN_STATES), "pattern").join(read(PATTERN_LEVELS), "pattern")
    return {
        level: np.quantile(own["total_score"], USUAL, weights=own["weight"], method="inverted_cdf").tolist()
        for (level,), own in rows.partition_by("ability_level", as_dict=True).items()
        if own["students"].sum() >= results.min_students
    }
