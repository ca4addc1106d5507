"""A Q-matrix from several raters' sheets, and how far the raters agree."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from cdm_engine.arrays import BoolArray, IntArray
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.design.identifiability import MIN_ITEMS
from cdm_engine.findings import Finding, note, warning

FAIR_KAPPA = 0.4  # Landis and Koch (1977) call agreement up to this no better than fair


@dataclass(frozen=True, eq=False)
class RaterPanel:
    """Several raters' Q-matrices, with their items and attributes in one order."""

    items: tuple[str, ...]
    attributes: tuple[str, ...]
    marks: BoolArray  # (raters, items, attributes)

    @property
    def n_raters(self) -> int:
        return len(self.marks)

    @property
    def votes(self) -> IntArray:
        return np.asarray(self.marks.sum(axis=0))

    @property
    def majority(self) -> QMatrix:
        """A cell is 1 when more than half of the raters mark it."""
        return QMatrix(self.items, self.attributes, 2 * self.votes > self.n_raters)

    @property
    def is_disputed(self) -> BoolArray:
        """(items, attributes): the raters are not unanimous."""
        return (self.votes > 0) & (self.votes < self.n_raters)

    @property
    def is_close(self) -> BoolArray:
        """(items, attributes): disputed, and one rater's change of mind would turn the cell."""
        return self.is_disputed & np.isin(self.votes - self.n_raters // 2, (0, 1))

    def findings(self) -> Iterator[Finding]:
        kappa = fleiss_kappa(self.marks)
        if kappa is not None and kappa < FAIR_KAPPA:
            yield warning("qmatrix.raters_disagree", "Q-matrix", kappa=kappa)
        if disputed := int(self.is_disputed.sum()):
            cells, close = self.votes.size, int(self.is_close.sum())
            yield note("qmatrix.disputed_cells", "Q-matrix", disputed=disputed, cells=cells, close=close)


def convene(sheets: Mapping[str, QMatrix]) -> RaterPanel:
    """Aligns each rater's sheet with the first, by the names of items and attributes."""
    if len(sheets) < 2:
        raise ValueError("A panel needs the sheets of at least two raters.")
    (leader, first), marks = next(iter(sheets.items())), []
    for rater, sheet in sheets.items():
        odd = (set(sheet.items) ^ set(first.items)) | (set(sheet.attributes) ^ set(first.attributes))
        if odd:
            raise ValueError(f"Only one of the sheets {leader} and {rater} has {', '.join(sorted(odd))}.")
        marks.append(
            sheet.select(first.items).entries[:, [sheet.attributes.index(a) for a in first.attributes]]
        )
    return RaterPanel(first.items, first.attributes, np.array(marks))


def kendall_w(marks: BoolArray) -> float | None:
    """Kendall's W over the cells of (raters, ...), corrected for ties. None if no rater's marks vary.

    The mid-ranks of 0s and 1s are a linear function of them, so W needs no ranking. Raters who mark at
    random still score about 1 / raters.
    """
    ratings = marks.reshape(len(marks), -1).astype(float)
    most = len(ratings) * ratings.var(axis=1).sum()
    return min(1.0, float(ratings.sum(axis=0).var() / most)) if most else None


def fleiss_kappa(marks: BoolArray) -> float | None:
    """Fleiss' kappa over the cells of (raters, ...). None if every mark is the same."""
    raters, votes, share = len(marks), marks.sum(axis=0), marks.mean()
    disagreement = (votes * (raters - votes)).mean() / (raters * (raters - 1))
    return float(1 - disagreement / (share * (1 - share))) if 0 < share < 1 else None


def drop_thin_attributes(qmatrix: QMatrix, min_items: int = MIN_ITEMS) -> tuple[QMatrix, list[Finding]]:
    """Drops the attributes with too few items. An item left with none stays, and gets a warning."""
    counts = qmatrix.entries.sum(axis=0)
    kept = counts >= min_items
    if not kept.any():
        raise ValueError(f"No attribute is measured by {min_items} or more items.")
    findings = [
        warning("skills.dropped", name, attribute=name, least=min_items, items=int(count))
        for name, count in compress(zip(qmatrix.attributes, counts, strict=True), ~kept)
    ] + [
        warning("skills.item_left_bare", item, item=item)
        for item in compress(qmatrix.items, qmatrix.entries[:, kept].sum(axis=1) == 0)
    ]
    names = tuple(compress(qmatrix.attributes, kept))
    thinned = qmatrix.mapped(names, np.eye(len(kept), dtype=bool)[:, kept])
    # An item goes back to a single row if one of its steps is left with no attribute.
    by_step = {item: rows for item, rows in thinned.by_step.items() if rows.any(axis=1).all()}
    return replace(thinned, by_step=by_step), findings
