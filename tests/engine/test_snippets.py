"""The examples of the engine on the subjects' pages run as they stand."""

import re
from pathlib import Path

import numpy as np
import pytest

from cdm_engine import QMatrix, random_truth, simulate

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["cohorts", "hierarchy", "pathways", "planning", "qmatrix", "statistics"])
def test_a_pages_example_runs(page, monkeypatch):
    monkeypatch.setattr("cdm_engine.planning.simulation.WORK", 1)
    qmatrix = QMatrix.of(np.vstack([*[np.eye(3)] * 4, 1 - np.eye(3)]))
    earlier, later = (simulate(random_truth(qmatrix), 600, seed).responses for seed in (1, 2))
    names = {"qmatrix": qmatrix, "responses": later, "earlier_responses": earlier}
    names["sheets"] = dict.fromkeys(("first", "second"), qmatrix)
    section = (DOCS / f"{page}.md").read_text().partition(" Python\n")[2]
    exec(re.findall(r"```python\n(.*?)```", section, re.DOTALL)[0], names)
