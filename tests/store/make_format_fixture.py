"""At a release: stores a tiny simulated warehouse that uses every feature, with all that it says.

    python -m tests.store.make_format_fixture

Every later release must say the same of it.
"""

import os
import shutil
import tarfile
import tempfile
from pathlib import Path
from string import ascii_uppercase

import numpy as np
import polars as pl

from tests.boards import Board
from tests.exams import write_small_exam
from warehouse import schema
from warehouse.errors import Refusal
from warehouse.version import FORMAT

FORMATS = Path(__file__).with_name("formats")
STUDY = """
key = "key.csv"
hierarchy = "hierarchy.csv"
design = { raters = ["qmatrix.csv", "rater.csv"] }
responses = { groups = ["school", "sex"], weight = "weight" }
attributes = { A1 = { name = "Scientific Inq. skills", standard_level = 2 } }
pathways = { irt_per_pathway = true }
linking = { anchors = "all" }
reports = { title = "Simulated science", language = "zh" }
"""
SURVEY = """
responses = { groups = ["school"], weight = "weight" }
groups = { replicates = "w{1..6}", method = "JK1" }
levels = { boundaries = [4, 9] }
linking = { anchors = "all" }
"""
TERMS = """
responses = { groups = ["school"], sitting_column = "term", sitting = "all" }
linking = { anchors = "all" }
"""


def answer(board, query):
    return [list(row) for row in board.sql(f"from ({query}) order by all").rows()]


def write_letters(folder, seed, students=420):
    """The small exam as letters, with weights and groups, beside its study file."""
    exam, rng = write_small_exam(folder, seed, students), np.random.default_rng(seed)
    scores = pl.read_csv(exam.responses)
    key = {item: ascii_uppercase[place % 3] for place, item in enumerate(scores.columns[1:])}
    scores.with_columns(
        *(
            pl.when(pl.col(item) == 1).then(pl.lit(own)).otherwise(pl.lit("D")).alias(item)
            for item, own in key.items()
        ),
        school=pl.Series([f"school-{number % 12}" for number in range(students)]),
        sex=pl.Series(["f" if number // 12 % 2 else "m" for number in range(students)]),
        weight=rng.integers(1, 4, students),
    ).write_csv(exam.responses)
    pl.DataFrame({"item": list(key), "key": list(key.values())}).write_csv(folder / "key.csv")
    shutil.copy(exam.qmatrix, folder / "rater.csv")
    (folder / "hierarchy.csv").write_text("prerequisite,attribute\nA1,A3\n")
    (folder / "study.toml").write_text(STUDY)
    return {"files": exam.responses, "study": folder / "study.toml"}


def write_survey(folder, seed, study=SURVEY):
    """The small exam, sat in six schools that a jackknife drops in turn."""
    exam, school = write_small_exam(folder, seed, students=150), pl.int_range(pl.len()) % 6
    replicates = {f"w{n + 1}": pl.when(school == n).then(0).otherwise(1.2) for n in range(6)}
    pl.read_csv(exam.responses).with_columns(school=school, weight=1, **replicates).write_csv(exam.responses)
    (folder / "study.toml").write_text(study)
    return {"files": exam, "study": folder / "study.toml"}


def fill_survey(board, folder, kept):
    """Two graded years, the later with a file that was rolled back; and students followed over two terms."""
    for seed, year in enumerate((2020, 2021, 2021)):
        board.ingest(**write_survey(folder, seed), exam="survey", year=year)
    cohort = ("--exam", "survey", "--year", 2021)
    assert board.cli("rollback", *cohort).exit_code == 0
    assert board.cli("export", "calibration", *cohort, "--out", kept / "calibration.zip").exit_code == 0
    terms = [
        pl.read_csv(write_small_exam(folder, term, students=150).responses).with_columns(term=term)
        for term in (1, 2)
    ]
    files = write_survey(folder, 0, TERMS)
    for students in (150, 149):  # so that a school keeps its figures
        rows = pl.concat(each.head(students) for each in terms)
        rows.with_columns(school=pl.col("student_id").str.tail(1) < "5").write_csv(files["files"].responses)
        board.ingest(**files, exam="terms")


def fill(board, folder, kept):
    """Two linked years with an amendment and an erasure; and another exam, corrected, held and rejected."""
    for seed, year in enumerate((2020, 2021)):
        board.ingest(**write_letters(folder, seed), exam="science", year=year)
    scripts = pl.read_csv(write_letters(folder, 7, 430)["files"])
    scripts[415:425].write_csv(folder / "appeals.csv")
    scripts[[3, 4, 428, 429]].write_csv(kept / "scripts.csv")
    shutil.copy(folder / "key.csv", kept)
    cohort = ("--exam", "science", "--year", 2021, "--key", folder / "key.csv")
    board.cli("amend", folder / "appeals.csv", *cohort)
    held = board.sql("select run_id from runs where status = 'held'").item()
    assert board.cli("approve", held, "--by", "operator", "--reason", "appeals").exit_code == 0
    assert board.cli("erase", "--student", "pupil-00000", "--year", 2020, "--yes").exit_code == 0
    (kept / "scored.csv").write_text(
        board.cli("score", kept / "scripts.csv", *cohort, "--format", "csv").stdout
    )
    for seed in range(3):
        board.ingest(exam := write_small_exam(folder, seed, students=100), hold=seed == 2)
    pl.read_csv(exam.responses).with_columns(item07=pl.lit("?")).write_csv(exam.responses)
    try:
        board.ingest(exam)
    except Refusal:
        assert board.sql("from runs where status = 'rejected'").height == 1


def extract(name, folder):
    """Unpacks a stored archive, and gives its warehouse. Python has had filters only since 3.11.4."""
    with tarfile.open(FORMATS / f"{name}.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return folder / "warehouse"


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main():
    os.environ["LOGNAME"] = "operator"
    with tempfile.TemporaryDirectory() as scratch:
        board, said = Board(Path(scratch) / "warehouse", shortcuts=()), Path(scratch) / "said"
        said.mkdir()
        fill(board, Path(scratch) / "files", said)
        fill_survey(board, Path(scratch) / "survey", said)
        for view in (f"{name}.{each.name}" for name in ("main", "history") for each in schema.relations()):
            board.sql(f"from {view}").write_ipc(said / f"{view}.arrow", compression="uncompressed")
        board.warehouse.catalog_file.unlink()
        for name in ("cache", "reports"):
            shutil.rmtree(board.root / name)
        with tarfile.open(FORMATS / f"{FORMAT}-full.tar.xz", "w:xz") as archive:
            for folder in (board.root, said):
                archive.add(folder, folder.name, filter=anonymous)


if __name__ == "__main__":
    main()
