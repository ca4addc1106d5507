"""A few more scripts of an exam that has been analysed, read and scored as its cohort was."""

from dataclasses import replace
from pathlib import Path

from warehouse.errors import Refusal
from warehouse.readers.faults import describe
from warehouse.readers.names import listing
from warehouse.readers.paper import Paper
from warehouse.readers.reading import read_responses
from warehouse.readers.scoring import Scores, score


def read_scripts(path: Path, paper: Paper, blanks_are: str) -> Scores:
    """The patterns have every counted item of the paper, taken or not. Absentees are left out."""
    answers, reading = read_responses(path, paper)
    if count := sum(reading.fault_counts.values()):
        details = "\n".join(describe(reading.faults))
        raise Refusal(f"Faults in {path.name}: {count:,}. Correct them and try again.", details)
    if blanks_are == "wrong" and (absent := [item for item in paper.counted if not reading.files_with(item)]):
        raise Refusal(f"{path.name} lacks these items: {listing(absent)}.")
    settings = paper.settings.model_copy(update={"blank": blanks_are})
    return score(answers, replace(paper, settings=settings), keep_untaken=True)
