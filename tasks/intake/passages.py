"""The passages that a run's items share: those of its own file, or else of its calibration."""

from collections import Counter

from cdm_engine import Categories
from cdm_engine.data.passages import MOST_STEPS
from tasks.intake.calibration import calibrated_passages
from tasks.study import Study
from warehouse.errors import Refusal
from warehouse.readers.layout.account import Layout
from warehouse.readers.scoring.scores import Scores
from warehouse.readers.tables.passages import read_passages


def declared_passages(study: Study, scores: Scores, layout: Layout) -> dict[str, str]:
    """The passage of each analysed item that has one. Annulled items, and those nobody took, drop out."""
    if study.passages:
        encoding = study.responses.tables_encoding
        stated = read_passages(study.passages, scores.paper.items, layout.unused, encoding)
    else:
        stated = calibrated_passages(study.calibration)
    passages = {item: stated[item] for item in scores.items if item in stated}
    steps = Counter[str]()
    for item, passage in passages.items():
        marked = scores.marked[item]
        steps[passage] += Categories.of(marked.scale, marked.counts.astype(float)).n_steps
    for passage, count in steps.most_common(1):
        if count > MOST_STEPS:
            raise Refusal(
                f"The passage {passage} has {count} steps, and the limit is {MOST_STEPS}. A right/wrong item "
                "is one step, and an item with more marks has one for each. Split it in the file of passages."
            )
    return passages
