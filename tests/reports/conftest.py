import json

import pytest
from filelock import FileLock

from tests.reports.papers import ITEMS, write_marks, write_paper
from tests.reports.real_exams import write_sample


@pytest.fixture(scope="session")
def shared_board(new_board, workers_folder):
    """`shared_board(name, fill)`: a board that `fill(board, folder)` fills once, for all the workers."""

    def filled(name, fill):
        (folder := workers_folder / name).mkdir(parents=True, exist_ok=True)
        board = new_board(folder / "warehouse")
        with FileLock(folder / "lock"):
            if not board.root.exists():
                fill(board, folder)
        return board

    return filled


@pytest.fixture(scope="session")
def odd(shared_board, new_board):
    """Exam `odd`: mastery rises in 2021, linked by anchors. 2022 has a hierarchy, and no anchors."""
    anchors = f"[linking]\nanchors = {json.dumps(ITEMS[:12])}"
    years = {
        2020: {"study": anchors},
        2021: {"study": anchors, "shares": (1, 1, 2, 5, 6, 1, 1, 1)},
        2022: {"study": '[ahm]\nform = "linear"'},
    }

    def fill(board, folder):
        board = new_board(board.root, shortcuts=())
        for year, changes in years.items():
            board.ingest(exam="odd", year=year, report=year == 2020, **write_paper(folder, year, **changes))

    return shared_board("odd", fill)


@pytest.fixture(scope="session")
def marked(new_board, tmp_path_factory):
    """Exam `small`: marks in booklets, with no Q-matrix."""
    board = new_board()
    board.ingest(**write_marks(tmp_path_factory.mktemp("marks")))
    return board


@pytest.fixture(scope="session")
def real_exam(shared_board, shared_data):
    """`real_exam(name)`: a board whose exam `real` is a sample of one of REAL_EXAMS. Change only a `copy`."""
    return lambda name: shared_board(
        f"real/{name}",
        lambda board, folder: board.ingest(exam="real", **write_sample(shared_data, name, folder)),
    )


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
