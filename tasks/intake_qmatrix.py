"""The Q-matrix on its way in: from a file, and into the run's tables."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cdm_engine.qmatrix import QMatrix
from tasks.run import Run
from warehouse.readers import qmatrix as sheets
from warehouse.schema.inputs import ITEMS, QMATRIX

if TYPE_CHECKING:
    from tasks.study import Study


def read_qmatrix(path: Path, study: "Study") -> QMatrix:
    sheet = sheets.read_qmatrix(path, study.responses.tables_encoding)
    return QMatrix(sheet.items, sheet.attributes, sheet.entries)


def store_qmatrix(run: Run, qmatrix: QMatrix) -> None:
    n_items, n_attributes = qmatrix.entries.shape
    run.write(ITEMS, {"item": qmatrix.items, "position": np.arange(n_items) + 1})
    cells = {
        "item": np.repeat(qmatrix.items, n_attributes),
        "attribute": qmatrix.attributes * n_items,
        "position": np.tile(np.arange(n_attributes) + 1, n_items),
        "is_required": qmatrix.entries.ravel(),
    }
    run.write(QMATRIX, cells)
