"""A proposed Q-matrix, as a page for the subject experts and a summary for the terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cdm_engine.findings import Finding
from cdm_engine.learning import Proposal
from tasks.reports.pages.rendering import template
from tasks.study import Study
from tasks.wording.findings import in_order
from tasks.wording.sentences import Words, hundredths, p_value

SURE = 0.9  # a cell less sure than this is marked for the experts; by judgement


class QMatrixCell(NamedTuple):
    item: str
    attribute: str
    is_required: bool
    certainty: float
    effect: float
    origin: str  # found, filled, stated, locked, added or removed

    @property
    def is_unsure(self) -> bool:
        return _is_unsure(self.certainty)


@dataclass(frozen=True, eq=False)
class Review:
    proposal: Proposal
    students: int
    findings: Sequence[Finding]  # about the files
    study: Study
    source: str
    seed: int

    def cells(self, t: Words) -> list[list[QMatrixCell]]:
        """The proposed Q-matrix's cells, row by row."""
        found, draft = self.proposal, self.proposal.draft
        origins = np.select(
            [
                found.is_changed & found.entries,
                found.is_changed,
                draft.is_locked,
                draft.is_stated,
                draft.is_named,
            ],
            ["added", "removed", "locked", "stated", "filled"],
            "found",
        )
        labels = [
            t("proposal.step", item=item, step=step) if draft.items.count(item) > 1 else item
            for item, step in zip(draft.items, draft.steps, strict=True)
        ]
        values = (each.tolist() for each in (found.entries, found.certainty, found.effects, origins))
        return [
            [QMatrixCell(label, *cell) for cell in zip(draft.attributes, *row, strict=True)]
            for label, *row in zip(labels, *values, strict=True)
        ]

    def verdict(self, t: Words) -> Iterator[str]:
        """What was found, and how far to trust it."""
        found, draft, held_out = self.proposal, self.proposal.draft, self.proposal.held_out
        if not found.qmatrix:
            yield t("proposal.nothing" if found.shown == "none" else "proposal.one_ability")
            return
        if draft.is_stated.any():
            yield t("proposal.changed", n=found.is_changed.sum(), of=draft.is_stated.sum())
        if filled := (~draft.is_stated[:, draft.is_named]).sum():
            yield t("proposal.filled", n=filled)
        if unnamed := (~draft.is_named).sum():
            yield t("proposal.found", n=unnamed)
        yield t(f"proposal.predicts_{held_out.verdict}")
        yield t(
            "proposal.unsure",
            n=sum(map(_is_unsure, found.certainty.flat)),
            of=found.certainty.size,
            sure=SURE,
        )


def _is_unsure(certainty: float) -> bool:
    return hundredths(certainty) < 100 * SURE


def page(review: Review, language: str) -> str:
    wording = review.study.reports.in_language(language)
    own = {key: each.name for key, each in wording.translation.attributes.items() if each.name}
    t = Words(language, review.study.skill_names | own, wording.translation.phrases)
    context = {
        "review": review,
        "proposal": review.proposal,
        "wording": wording,
        "in_order": in_order,
        "t": t,
    }
    with t.numerals():
        return template("proposal.html", t).render(context, rows=review.cells(t))


def summary(review: Review, out: Path, page_file: Path) -> str:
    """The summary for the terminal. Attributes go by their headings, as in the file."""
    t, proposal = Words("en"), review.proposal
    warnings = [
        each for each in in_order([*review.findings, *proposal.findings]) if each.severity == "warning"
    ]
    lines = [f"{t('page.warning')}: {t.finding(each)}" for each in warnings] + list(review.verdict(t))
    lines.append(t("proposal.test", p=p_value(proposal.p_value)))
    if proposal.qmatrix:
        return "\n".join([*lines, t("terminal.proposal.wrote", out=str(out), page=str(page_file))])
    stale = [t("terminal.proposal.stale", out=str(out))] if out.exists() else []
    return "\n".join([*lines, t("terminal.proposal.page_only", page=str(page_file)), *stale])
