"""The reference exams pass the gate under defaults, and read as their plain files say."""

import re
import tomllib

import numpy as np
import polars as pl
import pytest

from warehouse.schema.inputs import QMATRIX, STUDENTS


def plainly_read(folder, condition=True):
    items = pl.read_csv(folder / "qmatrix.csv", infer_schema=False)["item"].to_list()
    frame = pl.read_csv(folder / "responses.csv", infer_schema=False).filter(condition)
    taken = pl.col(item for item in items if frame[item].count())
    frame = frame.filter(pl.any_horizontal(taken.is_not_null()))
    return dict(frame.select("student_id", pl.concat_str(taken.fill_null("."))).rows())


@pytest.mark.validated_in_full
@pytest.mark.parametrize(
    "name", ["ecpe", "fractions", "pisa2000-reading", "timss2011-booklets", "pie/field-test"]
)
def test_items_not_given_stay_missing(passed, shared_data, name):
    folder = shared_data / name
    load = passed(folder / "responses.csv", folder / "qmatrix.csv")
    assert load.answers == plainly_read(folder)
    assert "every answer wrong" not in load.said("warning")


def test_the_pilot_needs_a_rule_for_its_sittings(passed, refused, shared_data):
    folder = shared_data / "pie" / "pilot"
    files = folder / "responses.csv", folder / "qmatrix.csv"
    assert "set `sitting_column` and `sitting`" in refused(*files)
    load = passed(*files, sitting_column="time", sitting="midway")
    assert load.answers == plainly_read(folder, pl.col("time") == "midway")
    assert set(load.run.folder.read(QMATRIX)["attribute"]) == {"L1", "L2"}


@pytest.fixture
def homeostasis(shared_data):
    folder = shared_data / "homeostasis-letters"
    key = pl.read_csv(folder / "key.csv")
    qmatrix = [["item", "all"], *([item, 1] for item in key["item"])]
    return (
        folder / "responses.csv",
        qmatrix,
        lambda keys: [key.columns, *zip(key["item"], keys(key["key"].to_list()), strict=True)],
    )


def test_homeostasis_scores_7950_right(passed, homeostasis):
    responses, qmatrix, key = homeostasis
    load = passed(responses, qmatrix, key(list))
    assert "".join(load.answers.values()).count("1") == 7950
    assert [line.split(" hardly")[0] for line in load.said("warning").splitlines()] == ["Item 17"]


@pytest.mark.parametrize("shift", [1, -2, 3])
def test_homeostasis_with_a_shifted_key_is_refused(refused, homeostasis, shift):
    responses, qmatrix, key = homeostasis
    assert "The key seems shifted" in refused(responses, qmatrix, key(lambda keys: np.roll(keys, shift)))


def test_a_choice_of_language_leaves_real_skips_wrong(passed, refused, shared_data):
    folder = shared_data / "enem2021-languages"
    files = folder / "responses.parquet", folder / "qmatrix.csv", folder / "key.csv"
    advice = tomllib.loads(re.search("`(electives = .*?)`", refused(*files))[1])
    load, source = passed(*files, **advice), pl.read_parquet(files[0])
    skips = source.select(pl.sum_horizontal(pl.col(*load.tops) == ".").sum()).item()
    assert {script.count(".") for script in load.answers.values()} == {5}
    assert skips > 2000


def test_a_special_school_does_not_stop_the_cohort(passed, shared_data):
    folder = shared_data / "pisa2006-reading"
    load = passed(folder / "responses.parquet", folder / "qmatrix.csv", groups=["school"])
    assert load.run.folder.read(STUDENTS).height == 110_236
    assert load.said("warning").count("score at chance") == 1
