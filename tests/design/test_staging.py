import polars as pl
import pytest

from tasks.intake.hierarchy import stated_hierarchy
from tasks.intake.qmatrix import check_attributes
from tasks.intake.scores import analysed_qmatrix
from tests.exams import GDINA_ALONE
from warehouse.errors import Refusal
from warehouse.schema.design import RATER_AGREEMENT, RATER_VOTES
from warehouse.schema.runs import FINDINGS


@pytest.fixture
def exam(small_exam):
    return small_exam()


@pytest.fixture
def sheets(exam, tmp_path):
    """Three raters, who all add a thin A4. The last gives item01 an A2, and has another order and case."""
    agreed = pl.read_csv(exam.qmatrix).with_columns(A4=pl.col("item").is_in(["item11", "item12"]).cast(int))
    dissent = agreed.with_columns(A2=pl.col("A2") + (pl.col("item") == "item01")).reverse()
    dissent = dissent.rename(str.lower).with_columns(pl.col("item").str.to_uppercase())
    for number, sheet in enumerate((agreed, agreed, dissent)):
        sheet.write_csv(tmp_path / f"rater{number}.csv")
    return sorted(tmp_path.glob("rater*.csv"))


def test_raters_give_a_majority_without_the_thin_attribute(staged, exam, sheets):
    run = staged(exam.responses, design={"raters": sheets})
    assert (
        run.work.inputs.derive(analysed_qmatrix).entries.tolist()
        == pl.read_csv(exam.qmatrix).drop("item").to_numpy().tolist()
    )
    assert run.folder.read(RATER_VOTES).filter("is_disputed")["item", "attribute", "votes"].rows() == [
        ("item01", "A2", 1)
    ]
    agreement = run.folder.read(RATER_AGREEMENT)
    assert agreement["attribute"].to_list() == [None, "A1", "A2", "A3", "A4"]
    assert (agreement["fleiss_kappa"] < 1).to_list() == [True, False, True, False, False]
    assert "A4 was dropped" in run.folder.read(FINDINGS).filter(subject="A4")["message"].item()


def test_a_final_qmatrix_keeps_a_thin_attribute_and_says_what_it_cannot_tell(board, exam, sheets, tmp_path):
    (study := tmp_path / "study.toml").write_text(GDINA_ALONE)
    board.ingest(exam.responses, qmatrix=sheets[0], study=study)
    attributes = board.sql("from attributes order by position")
    assert attributes["is_determined"].to_list() == [True, True, True, False]
    assert "A4 is never measured without A1" in attributes["limitation"][3]


def test_the_study_and_its_hierarchy_may_name_a_dropped_attribute(staged, exam, sheets, tmp_path):
    (tmp_path / "links.csv").write_text("prerequisite,attribute\nA1,A4\nA4,A3\n")
    settings = {"design": {"drop_thin_attributes": True}, "attributes": {"A4": {"name": "Main idea"}}}
    run = staged(
        exam.responses,
        qmatrix=sheets[0],
        hierarchy=tmp_path / "links.csv",
        then=[check_attributes],
        **settings,
    )
    assert run.work.inputs.derive(analysed_qmatrix).attributes == ("A1", "A2", "A3")
    assert run.work.inputs.derive(stated_hierarchy).edges == [("A1", "A3")]


def test_a_qmatrix_and_raters_together_are_refused(staged, sheets):
    with pytest.raises(Refusal, match="either a Q-matrix"):
        staged(design={"raters": sheets})


@pytest.mark.parametrize(
    ("described", "message"),
    [({"A9": {}}, "describes A9"), ({"A1": {"standard_level": 4}}, "there are 3 levels")],
)
def test_a_description_that_fits_no_attribute_or_level_is_refused(staged, described, message):
    with pytest.raises(Refusal, match=message):
        staged(attributes=described, then=[check_attributes])
