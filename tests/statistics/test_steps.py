"""The statistics as an exam board meets them: in SQL, after an ingest."""

import json

import polars as pl
import pytest

from tests.shortcuts import FULL_CHAINS
from warehouse.schema import Table, item_tests, statistics

TABLES = [
    each for module in (item_tests, statistics) for each in vars(module).values() if isinstance(each, Table)
]
RETIRED = ("stated_pvaf", "suggested_pvaf")  # columns that only old runs fill


def assert_nulls_have_reasons(board, may_be_empty=()):
    for table in TABLES:
        rows = board.sql(f"from {table.name}").drop(RETIRED, strict=False)
        assert len(rows) or table.name in may_be_empty, table.name
        if "reason" in rows.columns:
            has_null = pl.any_horizontal(pl.col(pl.Float64).is_null())
            assert rows.filter(has_null != pl.col("reason").is_not_null()).is_empty(), table.name


def ingest_real(board, folder, study):
    (file := board.root.parent / f"{board.root.name}.toml").write_text(study)
    board.ingest(folder / "responses.csv", qmatrix=folder / "qmatrix.csv", study=file)


def test_every_table_is_filled_and_every_candidate_has_its_fit(published):
    assert_nulls_have_reasons(published)
    srmsr = dict(published.sql("select model, srmsr from model_comparison").iter_rows())
    assert set(srmsr) == set(published.sql("select model from model_fits")["model"])
    assert srmsr["DINA"] < srmsr["DINO"]


def test_standard_errors_belong_to_the_published_probabilities(published):
    rows = published.sql(
        "select p.probability - e.probability "
        "from item_probabilities p full join item_standard_errors e using (item, held)"
    )
    assert rows.to_series().abs().fill_null(1).max() < 1e-9


def test_ecpe_gives_the_reference_values_under_the_reference_covariance(board, shared_data):
    ingest_real(board, shared_data / "ecpe", '[statistics]\ninformation = "items"')
    reference = json.loads((shared_data / "ecpe" / "reference.json").read_text())
    expected, deviance = reference["gdina"], reference["models"]["mixed"]["deviance"]
    assert dict(board.sql("select item, model from wald_choices").iter_rows()) == expected["wald_selected"]
    assert board.sql("select deviance from model_fits where model = 'mixed'").item() == pytest.approx(
        deviance, abs=0.01
    )
    found = board.sql("select m2, m2_df, rmsea2, srmsr from absolute_fit where model = 'GDINA'").row(
        0, named=True
    )
    assert found == pytest.approx({name: expected[name] for name in found}, rel=1e-3)
    assert board.sql("select count(*), sum(is_changed::int) from qmatrix_suggestions").row(0) == (28, 0)


@pytest.fixture(scope="module")
def timss(new_board, shared_data):
    study = """
        responses = {weight = "weight", groups = ["school"], booklet = "booklet"}
        models = {candidates = ["GDINA"]}
    """
    ingest_real(board := new_board(shortcuts=FULL_CHAINS), shared_data / "timss2011-booklets", study)
    return board


def test_weighted_booklets_give_each_statistic_or_its_reason(timss, tmp_path):
    assert_nulls_have_reasons(timss, may_be_empty=["wald_tests"])
    assert timss.sql("select count(observed) / count(*) from item_pairs").item() == pytest.approx(
        0.21, abs=0.01
    )
    assert dict(timss.sql("select model, m2 is null from absolute_fit").rows()) == {
        "GDINA": False,
        "diagnostic": True,
    }
    assert timss.sql("select count(standard_error) from item_standard_errors").item() == 348
    timss.cli("report", "--exam", "small", "--year", 2020, "--out", tmp_path / "cohort.html")
    findings = (tmp_path / "cohort.html").read_text().partition("<nav")[0]
    assert "The skills tell almost nothing beyond the total score." in findings


def test_weighted_schools_average_to_their_cohort(timss, shared_data):
    sizes = pl.read_csv(shared_data / "timss2011-booklets/responses.csv", columns=["school"])[
        "school"
    ].value_counts()["count"]
    assert timss.sql("select count(*), count_if(is_hidden) from groups").row(0) == (158, (sizes < 10).sum())
    rows = timss.sql("""
        select attribute, weighted_avg(own.mastery, weight) as schools, any_value(cohort.mastery) as cohort,
               any_value(cohort.mastery_high - cohort.mastery_low) as width
        from group_mastery as own join groups using (group_name)
        join attribute_mastery as cohort using (attribute)
        group by attribute""")
    assert rows["schools"].to_list() == pytest.approx(rows["cohort"].to_list(), abs=0.02)
    assert rows["width"].min() > 0.08
