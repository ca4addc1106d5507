import fcntl
import json
import os

import pytest

from tests.reports.papers import ITEMS, write_marks, write_paper
from tests.reports.real_exams import write_sample


@pytest.fixture(scope="session")
def odd(new_board, tmp_path_factory):
    """Exam `odd`: mastery rises in 2021, linked by anchors. 2022 has a hierarchy, and no anchors."""
    board, anchors = new_board(), f"[linking]\nanchors = {json.dumps(ITEMS[:12])}"
    years = {
        2020: {"study": anchors},
        2021: {"study": anchors, "shares": (1, 1, 2, 5, 6, 1, 1, 1)},
        2022: {"study": '[ahm]\nform = "linear"'},
    }
    for year, changes in years.items():
        board.ingest(
            exam="odd",
            year=year,
            report=year == 2020,
            **write_paper(tmp_path_factory.mktemp("paper"), year, **changes),
        )
    return board


@pytest.fixture(scope="session")
def marked(new_board, tmp_path_factory):
    """Exam `small`: marks in booklets, with no Q-matrix."""
    board = new_board()
    board.ingest(**write_marks(tmp_path_factory.mktemp("marks")))
    return board


@pytest.fixture(scope="session")
def real_exam(new_board, shared_data, tmp_path_factory):
    """`real_exam(name)`: a board whose exam `real` is a sample of one of REAL_EXAMS.

    Each is ingested once, for all the workers. Change only a `copy` of it.
    """
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def ingested(name):
        (folder := shared / "real" / name).mkdir(parents=True, exist_ok=True)
        board = new_board(folder / "warehouse")
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not board.root.exists():
                board.ingest(exam="real", **write_sample(shared_data, name, folder))
        return board

    return ingested


@pytest.fixture(scope="session")
def report(odd, tmp_path_factory):
    """`report(*options)`: the page that `cogpath report` writes, by default for odd 2020."""

    def write(*options, board=odd, exam="odd", year=2020):
        file = tmp_path_factory.mktemp("report") / "report.html"
        result = board.cli(
            "report", "--exam", exam, *(["--year", year] if year else []), *options, "--out", file
        )
        assert result.exit_code == 0, result.stderr
        return file.read_text("utf-8")

    return write
