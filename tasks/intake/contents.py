"""The steps of the intake, in order. They run in the flow's own process, which can read the files."""

from tasks.intake.anchors import stage_anchors
from tasks.intake.calibration import stage_calibration
from tasks.intake.gate import validate_responses
from tasks.intake.hierarchy import stage_hierarchy
from tasks.intake.qmatrix import check_attributes, count_votes, do_without_qmatrix, settle_qmatrix
from tasks.intake.responses import read_answers, score_answers, stage_qmatrix, survey_responses
from tasks.intake.sample import check_groups
from tasks.runtime.steps import Step

TABLES: list[Step[...]] = [
    stage_calibration,
    do_without_qmatrix,
    settle_qmatrix,
    count_votes,
    stage_hierarchy,
]
READING: list[Step[...]] = [*TABLES, read_answers, score_answers, stage_qmatrix]
SURVEY: list[Step[...]] = [*TABLES, survey_responses]  # in place of READING, if nothing is to be stored
GATE: list[Step[...]] = [validate_responses]
DESIGN: list[Step[...]] = [check_attributes, check_groups, stage_anchors]
