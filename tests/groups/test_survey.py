"""A simulated survey of 20 zones, each of two schools. R's `survey` 4.5 gave the reference errors."""

import numpy as np
import polars as pl
import pytest

from warehouse.errors import Refusal

STRATA = np.repeat(np.arange(7), [2, 2, 2, 3, 5, 10, 16])  # of the schools
RSCALES = (1 - 1 / np.bincount(STRATA)[STRATA]).tolist()
# Each with the errors of svyby(~total, ~sex, design, svymean), where design is svrepdesign(..., mse = TRUE)
# of the same type. For the zones it has a replicate per zone and half, and a scale of 1/2.
DESIGNS = {
    "zones": ('zone = "jkzone"\nhalf = "JKREP"', [0.17798822, 0.20518681]),
    "Fay": ('replicates = "w{01..24}"\nmethod = "Fay"\nrho = 0.5', [0.2006491, 0.2314155]),
    "mild Fay": ('replicates = "f{1..24}"\nmethod = "Fay"\nrho = 0.9', [0.199771, 0.2305075]),
    "JKn": (f'replicates = "j{{0..39}}"\nmethod = "JKn"\nrscales = {RSCALES}', [0.2470605, 0.2556354]),
    "JK1": ('replicates = "k{0..39}"\nmethod = "JK1"', [0.2690961, 0.2731136]),
    "bootstrap": ('replicates = "b{0..49}"\nmethod = "bootstrap"', [0.1883841, 0.2103044]),
    "BRR": ('replicates = "b{0..49}"\nmethod = "BRR"', [0.1864908, 0.2081907]),
    "other": ('replicates = "w{01..24}"\nscale = 0.3', [0.269199, 0.3104765]),
}


def write_survey(file):
    rng, school = np.random.default_rng(0), np.arange(1000) // 25
    ability = rng.normal(size=1000) + rng.normal(0, 0.5, 40)[school] + rng.normal(0, 0.5, 20)[school // 2]
    answers = ability[:, None] + rng.logistic(size=(1000, 10)) > np.linspace(-1, 1, 10)
    weights = (rng.uniform(5, 20, 40)[school]).round(2)
    signs = rng.choice([-1, 1], (24, 20))[:, school // 2] * (2 * (school % 2) - 1)
    columns = {"student_id": [f"s{n}" for n in range(1000)], "sex": ["F", "M"] * 500, "weight": weights}
    columns |= {"JKZONE": school // 2 + 1, "JKREP": school % 2}
    columns |= {f"w{n:02}": weights * (1 + each / 2) for n, each in enumerate(signs, 1)}
    columns |= {f"f{n}": weights * (1 + each / 10) for n, each in enumerate(signs, 1)}
    for n, stratum in enumerate(STRATA):  # a jackknife drops each school in turn, in strata or not
        size = (stratum == STRATA).sum()
        columns[f"j{n}"] = weights * (school != n) * np.where(STRATA[school] == stratum, size / (size - 1), 1)
        columns[f"k{n}"] = weights * (school != n) * 40 / 39
    for n in range(50):  # Rao and Wu's bootstrap draws one school of each zone
        columns[f"b{n}"] = weights * 2 * (rng.integers(0, 2, 20)[school // 2] == school % 2)
    pl.DataFrame(columns | {f"q{n}": each.astype(int) for n, each in enumerate(answers.T)}).write_csv(file)
    return file


def ingest(board, file, design, weight='weight = "weight"'):
    study, items = file.with_name("study.toml"), [f"q{n}" for n in range(10)]
    study.write_text(f'[responses]\ngroups = ["sex"]\nitems = {items}\n{weight}\n[groups]\n{design}')
    board.ingest(file, study=study)


@pytest.mark.parametrize("design", DESIGNS)
def test_a_named_design_gives_the_errors_of_rs_survey(board, tmp_path, design):
    ingest(board, write_survey(tmp_path / "survey.csv"), DESIGNS[design][0])
    rows = board.sql("select grouped_by, (mean_total_high - mean_total) / 1.959964 as error from groups")
    assert rows["grouped_by"].to_list() == ["sex", "sex"]
    assert rows["error"].to_list() == pytest.approx(DESIGNS[design][1], rel=1e-5)


@pytest.mark.parametrize(
    ("design", "weight", "words"),
    [
        ('zone = "JKREP"\nhalf = "JKZONE"', "", "one of two values"),
        ('zone = "JKZONE"', "", "both `zone` and `half`"),
        ('replicates = ["w01", "sex"]', "", "replicate weight of 0 or more in .?sex"),
        (DESIGNS["Fay"][0], "", "vary around the full weight"),
        ('replicates = "j{0..39}"', 'weight = "weight"', "set `method` to"),
        ('replicates = "j{0..39}"\nmethod = "JKn"', "", "needs `rscales`"),
        ('replicates = "j{0..39}"\nrscales = [0.5, 0.5]', "", "give 40 `rscales`"),
        ('replicates = "w{01..24}"\nmethod = "Fay"', "", "give `rho`"),
        ('method = "BRR"', "", "describe `replicates`"),
    ],
)
def test_a_faulty_design_is_refused(board, tmp_path, design, weight, words):
    with pytest.raises(Refusal, match=words):
        ingest(board, write_survey(tmp_path / "survey.csv"), design, weight)


def test_a_jackknife_with_uneven_strata_is_asked_about_and_then_right(board, shared_data, tmp_path):
    folder, study = shared_data.with_name("files") / "jackknife_uneven_strata", tmp_path / "study.toml"
    with pytest.raises(Refusal, match="list `rscales`"):
        board.ingest(folder / "responses.csv", study=folder / "study.toml")
    raised = pl.read_csv(folder / "responses.csv").select((pl.col("^rw.*$") / pl.col("w")).max()).row(0)
    study.write_text(f"{(folder / 'study.toml').read_text()}rscales = {[1 / each for each in raised]}")
    board.ingest(folder / "responses.csv", study=study)
    errors = board.sql("select (mean_total_high - mean_total) / 1.959964 from groups order by group_name")
    assert errors[:, 0].to_list() == pytest.approx([0.364, 0.349], abs=5e-4)
