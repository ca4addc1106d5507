"""The responses and the draft that a proposal starts from."""

from pathlib import Path

import numpy as np

from cdm_engine import Patterns
from cdm_engine.findings import Finding, note, warning
from cdm_engine.learning import Draft
from tasks.intake.contents import GATE, READING
from tasks.intake.opening import cohorts_in
from tasks.intake.qmatrix import refusing
from tasks.intake.scores import pooled
from tasks.intake.years import OTHER_YEARS
from tasks.runtime.inputs import Inputs
from tasks.runtime.steps import PROGRESS, RESPONSES
from tasks.runtime.work import Work
from tasks.study import Study
from tasks.study.sections import DesignSettings, HierarchySettings
from warehouse.errors import Refusal
from warehouse.folders import Scratch
from warehouse.readers.names import listing, respell
from warehouse.readers.tables.drafts import read_draft

# An ingest without a Q-matrix refuses the settings that are about skills.
WITHOUT_SKILLS: dict[str, object] = {
    "qmatrix": None,
    "hierarchy": None,
    "attributes": {},
    "design": DesignSettings(),
    "ahm": HierarchySettings(),
}


def read_cohort(responses: Path, study: Study) -> tuple[Patterns, list[Finding]]:
    """Reads, scores and checks the responses as an ingest without a Q-matrix would.

    Gives them with the findings.
    """
    if study.has_all_sittings:
        raise Refusal("A proposal is made from one sitting. In the study file, set `sitting` to its label.")
    [study] = cohorts_in(responses, "", study).values()
    given = {RESPONSES: responses, OTHER_YEARS: [], PROGRESS: lambda *_: None}
    work = Work(Inputs(Scratch(), study.model_copy(update=WITHOUT_SKILLS), given))
    work.in_turn([*READING, *GATE])
    return work.inputs.derive(pooled), list(work.findings())


def load_draft(file: Path, encoding: str | None) -> Draft:
    read = read_draft(file, encoding)
    sheet, order = read.sheet, np.argsort(read.sheet.steps, kind="stable")
    cells = np.where(read.is_open, np.nan, sheet.entries)
    with refusing(file.name):
        draft = Draft(
            tuple(sheet.items[row] for row in order), sheet.attributes, cells[order], read.is_locked[order]
        )
    return draft.covering(list(dict.fromkeys(sheet.items)))


def matched(draft: Draft, patterns: Patterns) -> tuple[Draft, list[Finding]]:
    """The draft with its items spelt as in the responses, and findings on those that only one side has."""
    draft = Draft(respell(draft.items, patterns.items), draft.attributes, draft.cells, draft.is_locked)
    unknown = [item for item in dict.fromkeys(draft.items) if item not in patterns.items]
    undrafted = [item for item in patterns.items if item not in draft.items]
    if 2 * len(unknown) > len(set(draft.items)):
        raise Refusal(
            f"The responses have no marks for most of the draft's items: {listing(unknown)}. "
            f"Their items are {listing(patterns.items)}."
        )
    findings = [warning("qmatrix.draft_unknown", "draft", items=unknown)] if unknown else []
    return draft, findings + ([note("qmatrix.undrafted", "draft", items=undrafted)] if undrafted else [])
