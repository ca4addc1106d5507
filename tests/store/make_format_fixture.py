"""Stores a tiny simulated warehouse in today's format, with the answers that it must give ever after.

python -m tests.store.make_format_fixture
"""

import json
import os
import shutil
import tarfile
import tempfile
from pathlib import Path

from tests.conftest import Board
from tests.exams import write_small_exam
from warehouse.version import FORMAT

FORMATS = Path(__file__).with_name("formats")
QUERIES = [
    "select year, run_id, status, is_current from runs",
    "select year, run_id, attribute, round(mastery, 6) from history.attribute_mastery",
    "select year, state, level, count(*) from knowledge_states group by all",
    "select year, count(*), sum(score)::integer from responses group by all",
    "select year, step, state from dominant_path",
    "select from_year, to_year, attribute, link from cohort_changes",
]


def answer(board, query):
    return [list(row) for row in board.sql(f"from ({query}) order by all").rows()]


def fill(board, folder):
    """Two years, a correction, and an erasure."""
    for seed, year in enumerate((2020, 2021, 2021)):
        board.ingest(write_small_exam(folder, seed, students=200), year=year)
    assert board.cli("erase", "--student", "pupil-00000", "--year", 2020, "--yes").exit_code == 0


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main():
    os.environ["LOGNAME"] = "operator"
    FORMATS.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        board = Board(Path(scratch) / "warehouse")
        fill(board, Path(scratch))
        (board.root / "answers.json").write_text(
            json.dumps({query: answer(board, query) for query in QUERIES})
        )
        board.warehouse.catalog_file.unlink()
        shutil.rmtree(board.root / "cache")
        with tarfile.open(FORMATS / f"{FORMAT}.tar.xz", "w:xz") as archive:
            archive.add(board.root, "warehouse", filter=anonymous)


if __name__ == "__main__":
    main()
