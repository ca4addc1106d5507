"""The recipe for a new analysis in docs/architecture.md, followed to the letter in a copy of the source."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import polars as pl

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ("cdm_engine", "expectations", "flows", "tasks", "warehouse")
INGEST = """
import gc
import sys
from pathlib import Path

gc.disable()
from tests.boards import Board

board = Board(Path(sys.argv[1]))
for responses in sys.argv[2:]:
    board.ingest(Path(responses))
print(board.cli("ingest", responses, "--exam", "small", "--year", 2020).stdout)
print(board.sql("select count(*) from blank_rates").item(), "rates")
"""


def follow_recipe(tree):
    """Each block starts with a comment that names its file. A catalogue's entry goes into its table."""
    recipe = (ROOT / "docs/architecture.md").read_text("utf-8").partition("## Adding an analysis")[2]
    blocks = re.findall(r"```\w+\n( *# (\S+)\n.*?) *```", recipe, re.DOTALL)
    assert len(blocks) == 3
    for block, name in blocks:
        file, text = tree / name, textwrap.dedent(block)
        if file.suffix == ".toml":
            _, table, entry = text.splitlines()
            text = file.read_text("utf-8").replace(f"{table}\n", f"{table}\n{entry}\n")
        file.write_text(text, "utf-8")


def test_a_new_analysis_fills_its_table_for_a_stored_year_and_undoes_no_decision(
    new_board, small_exam, tmp_path
):
    board, exam, tree = new_board(), small_exam(), tmp_path / "source"
    blank = pl.when(pl.int_range(pl.len()) % 3 > 0).then("item01")
    pl.read_csv(exam.responses).with_columns(blank).write_csv(good := tmp_path / "good.csv")
    rolled_back, held = small_exam(1).responses, small_exam(2).responses
    first = board.ingest(good)
    board.ingest(rolled_back)
    assert board.cli("rollback", "--year", 2020).exit_code == 0
    board.ingest(held, hold=True)
    for package in PACKAGES:
        shutil.copytree(ROOT / package, tree / package)

    def python(*arguments):
        command, environment = [sys.executable, "-c", *arguments], os.environ | {"PYTHONPATH": str(ROOT)}
        done = subprocess.run(command, cwd=tree, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    options = ("--exam", "small", "--year", "2020", "--warehouse", board.root)
    assert "nothing has changed" in python("from flows.cli import main; main()", "ingest", good, *options)
    follow_recipe(tree)
    said = python(INGEST, board.root, rolled_back, held, good)
    assert "Many students left item01 blank." in said
    assert f"{pl.read_csv(exam.qmatrix).height} rates" in said
    assert "nothing has changed" in said  # the second time
    *_, undone, awaited, current = board.warehouse.snapshot().runs
    assert "rolled back" in undone.hold_reason
    assert "await approval" in awaited.hold_reason
    assert (current.is_current, current.replaced) == (True, first)
