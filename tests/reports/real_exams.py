"""Every real exam of the shared data, small enough to ingest in a second or two."""

import polars as pl

from tests.exams import DINA_ALONE
from tests.reports.papers import QUICK

CLASS_SIZE, SAMPLE = 30, 400
LARGER_SAMPLES = {"ecpe": 3000, "fractions": 800, "timss2003": 800, "czmatura": 800}  # to have verdicts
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
    "timss2003": 'groups = ["class"]',
    "timss2007-marks": "",
    "timss2011-booklets": 'weight = "weight"',
    "pisa2000-reading": "",
    "pisa2000-marks": "",
    "pisa2006-reading": "",
    "pisa-turkey-years/2012": 'items = ["R*"]',
    "pirls2016-reading": 'trailing_blanks = "not_reached"',
    "czmatura": "",
    "pie/field-test": "",
    "spatial-rotation": 'sitting_column = "sitting"\nsitting = "1"',
    "enem2021-maths": "",
    "enem2021-languages": ENGLISH_OR_SPANISH,
    "medical-letters": "",
    "homeostasis-letters": "",
}
WITH_EVERY_STEP = ("ecpe",)  # the others assume DINA, which spares them the graded model and the halves


def write_sample(shared_data, name, folder):
    """`Board.ingest`'s arguments for a random sample of an exam's students, with all its other files."""
    [source] = (shared_data / name).glob("responses.*")
    rows = pl.read_parquet(source) if source.suffix == ".parquet" else pl.read_csv(source, infer_schema=False)
    students = rows["student_id"].unique(maintain_order=True)
    chosen = students.sample(min(len(students), LARGER_SAMPLES.get(name, SAMPLE)), seed=0)
    rows = rows.filter(pl.col("student_id").is_in(chosen.implode()))
    if "class" in REAL_EXAMS[name]:
        rows = rows.with_columns((pl.int_range(pl.len()) // CLASS_SIZE).alias("class"))
    rows.write_csv(folder / "responses.csv")
    settings = QUICK if name in WITH_EVERY_STEP else DINA_ALONE
    (folder / "study.toml").write_text(f"{settings}[responses]\n{REAL_EXAMS[name]}\n[groups]\ndif = []")
    roles = ("qmatrix", "key", "passages")
    others = {role: file for role in roles for file in source.parent.glob(f"{role}*.csv")}
    return {"files": folder / "responses.csv", "study": folder / "study.toml", **others}
