"""A simulated survey of 20 zones, each of two schools. R's `survey` 4.5 gave the reference errors."""

import numpy as np
import polars as pl
import pytest

from warehouse.errors import Refusal

# Of svyby(~total, ~sex, design, svymean), where design is svrepdesign(..., mse = TRUE) with a replicate
# per zone and half and a scale of 1/2, or of type "Fay" with rho = 0.5.
ERRORS = {"zones": [0.17798822, 0.20518681], "replicates": [0.2006491, 0.2314155]}
DESIGNS = {"zones": 'zone = "jkzone"\nhalf = "JKREP"', "replicates": 'replicates = "w{01..24}"'}


def write_survey(file):
    rng, school = np.random.default_rng(0), np.arange(1000) // 25
    ability = rng.normal(size=1000) + rng.normal(0, 0.5, 40)[school] + rng.normal(0, 0.5, 20)[school // 2]
    answers = ability[:, None] + rng.logistic(size=(1000, 10)) > np.linspace(-1, 1, 10)
    weights = (rng.uniform(5, 20, 40)[school]).round(2)
    signs = rng.choice([-1, 1], (24, 20))[:, school // 2] * (2 * (school % 2) - 1)
    columns = {"student_id": [f"s{n}" for n in range(1000)], "sex": ["F", "M"] * 500, "weight": weights}
    columns |= {"JKZONE": school // 2 + 1, "JKREP": school % 2}
    columns |= {f"w{n:02}": weights * (1 + each / 2) for n, each in enumerate(signs, 1)}
    pl.DataFrame(columns | {f"q{n}": each.astype(int) for n, each in enumerate(answers.T)}).write_csv(file)
    return file


def ingest(board, file, design, weight='weight = "weight"'):
    study, items = file.with_name("study.toml"), [f"q{n}" for n in range(10)]
    study.write_text(f'[responses]\ngroups = ["sex"]\nitems = {items}\n{weight}\n[groups]\n{design}')
    board.ingest(file, study=study)


@pytest.mark.parametrize("design", DESIGNS)
def test_a_named_design_gives_the_errors_of_rs_survey(board, tmp_path, design):
    ingest(board, write_survey(tmp_path / "survey.csv"), DESIGNS[design])
    rows = board.sql("select grouped_by, (mean_total_high - mean_total) / 1.959964 as error from groups")
    assert rows["grouped_by"].to_list() == ["sex", "sex"]
    assert rows["error"].to_list() == pytest.approx(ERRORS[design], rel=1e-5)


@pytest.mark.parametrize(
    ("design", "weight", "words"),
    [
        ('zone = "JKREP"\nhalf = "JKZONE"', "", "one of two values"),
        ('zone = "JKZONE"', "", "both `zone` and `half`"),
        ('replicates = ["w01", "sex"]', "", "replicate weight of 0 or more in .?sex"),
        (DESIGNS["replicates"], "", "vary around the full weight"),
    ],
)
def test_a_faulty_design_is_refused(board, tmp_path, design, weight, words):
    with pytest.raises(Refusal, match=words):
        ingest(board, write_survey(tmp_path / "survey.csv"), design, weight)
