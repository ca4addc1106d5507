"""A simulated exam of 18 items on A1 to A3, whose paper and students can each be changed."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit

from cdm_engine import QMatrix, random_truth
from tasks.simulation.cohorts import write_cohort
from tests.exams import GDINA_ALONE


class Papers:
    """Items 1 to 12 require one attribute each, in turn."""

    def __init__(self, folders):
        entries = np.vstack([*[np.eye(3)] * 4, *[1 - np.eye(3)] * 2])
        self.items = tuple(f"item{number:02}" for number in range(1, 19))
        self.base, self.folders = random_truth(QMatrix.of(entries, self.items)), folders

    def truth(self, growth=0.0, easier=None, **changes):
        """`growth` is in log odds per attribute, and `easier` in logits by item row."""
        base = replace(self.base, **changes)
        shares = base.shares * np.exp(base.states @ np.broadcast_to(growth, base.states.shape[1]))
        shift = np.array([(easier or {}).get(row, 0) for row in range(len(base.success))])
        return replace(
            base, shares=shares / shares.sum(), success=expit(logit(base.success) + shift[:, None])
        )

    def files(self, truth, seed, students=3000, study="", anchors=None, edit=lambda rows: rows):
        """The arguments of `Board.ingest`."""
        folder = self.folders.mktemp("paper")
        responses = write_cohort(folder, truth, students, seed)
        edit(pl.read_csv(responses)).write_csv(responses)
        (folder / "study.toml").write_text(study + GDINA_ALONE)
        files = {"files": responses, "qmatrix": folder / "qmatrix.csv", "study": folder / "study.toml"}
        if anchors is None:
            return files
        (folder / "anchors.csv").write_text("\n".join(anchors))
        return files | {"anchors": folder / "anchors.csv"}


@pytest.fixture(scope="session")
def papers(tmp_path_factory):
    return Papers(tmp_path_factory)
