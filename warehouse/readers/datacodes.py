"""The missing codes and value labels that an SPSS, Stata or SAS file declares for its items."""

import re
from collections.abc import Iterator
from dataclasses import replace

from warehouse.readers.columns import Columns
from warehouse.readers.grids import Grid
from warehouse.readers.marks import STANDING_FOR, UNEXPLAINED, Kind
from warehouse.readers.names import code, fold
from warehouse.readers.paper import Paper

LABELS = {
    Kind.NOT_REACHED: r"not reached|unreached",
    Kind.NOT_ADMINISTERED: r"not (admin|presented|applicable|given)|by design|^n/a$",
    Kind.OMITTED: r"omit|skipped|no (response|answer)|not answered|blank",
    Kind.DOUBLE_MARKED: r"multiple|double",
}


def with_declared_codes(grid: Grid, columns: Columns, paper: Paper) -> Grid:
    """The study file comes first. A missing code that neither it nor a label explains is a bad cell."""
    places = [place for span in columns.spans for place in (span.answer, span.mark) if place is not None]
    texts = {place: own for place in places if (own := dict(_recodings(grid, place, paper)))}
    return replace(grid, batches=(batch.recoded(texts) for batch in grid.batches)) if texts else grid


def _recodings(grid: Grid, place: int, paper: Paper) -> Iterator[tuple[str, str]]:
    labels, keys, stated = grid.labels.get(place, {}), paper.key.answers, {*map(code, paper.settings.codes)}
    if keys & {*map(code, labels.values())} and not keys & {*map(code, labels)}:  # the key gives labels
        yield from ((value, label) for value, label in labels.items() if code(value) not in stated)
    for value, label in grid.missing.get(place, {}).items():
        kinds = (kind for kind, words in LABELS.items() if re.search(words, fold(label)))
        if code(value) not in stated:
            yield value, next((STANDING_FOR[kind] for kind in kinds), f"{UNEXPLAINED} {value}")
