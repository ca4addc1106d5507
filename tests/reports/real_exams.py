"""Every real exam of the shared data, small enough to ingest in a second or two."""

import polars as pl

from tests.reports.papers import DINA_ALONE

MOST_STUDENTS = 800
ENGLISH_OR_SPANISH = """electives = [[
    ["i118145", "i81488", "i63712", "i111852", "i118292"],
    ["i117572", "i85244", "i118223", "i112042", "i89505"],
]]
accept = ["keys_unbeaten"]"""
# Each exam's folder, and its `[responses]` section.
REAL_EXAMS = {
    "ecpe": "",
    "fractions": "",
    "fraction15": "",
    "timss2003": "",
    "timss2007-marks": "",
    "timss2011-booklets": 'weight = "weight"',
    "pisa2000-reading": 'groups = ["female"]',
    "pisa2000-marks": "",
    "pisa2006-reading": "",
    "pisa-turkey-years/2012": 'items = ["R*"]',
    "pirls2016-reading": 'trailing_blanks = "not_reached"',
    "czmatura": 'groups = ["first_attempt"]',
    "pie/field-test": "",
    "spatial-rotation": 'sitting_column = "sitting"\nsitting = "1"',
    "enem2021-maths": "",
    "enem2021-languages": ENGLISH_OR_SPANISH,
    "medical-letters": "",
    "homeostasis-letters": "",
}


def write_sample(shared_data, name, folder):
    """`Board.ingest`'s arguments for a random sample of an exam's students, with all its other files."""
    [source] = (shared_data / name).glob("responses.*")
    rows = pl.read_parquet(source) if source.suffix == ".parquet" else pl.read_csv(source, infer_schema=False)
    students = rows["student_id"].unique(maintain_order=True)
    chosen = students.sample(min(len(students), MOST_STUDENTS), seed=0)
    rows.filter(pl.col("student_id").is_in(chosen.implode())).write_csv(folder / "responses.csv")
    (folder / "study.toml").write_text(f"{DINA_ALONE}[responses]\n{REAL_EXAMS[name]}")
    others = {
        role: file for role in ("qmatrix", "key", "passages") for file in source.parent.glob(f"{role}*.csv")
    }
    return {"files": folder / "responses.csv", "study": folder / "study.toml", **others}
