"""The machinery of declared steps, on steps of its own."""

import threading
from typing import Annotated

import polars as pl
import pytest

from cdm_engine.findings import note, warning
from tasks.runtime.inputs import Inputs
from tasks.runtime.steps import PROGRESS, Setting, step
from tasks.runtime.work import Work
from tasks.study import Study
from warehouse.folders import Folder
from warehouse.schema import DOUBLE, REASON, STUDENT_ID, Column, Table

VALUE = Column("value", DOUBLE, "")
FIRST, SECOND, THIRD = (Table(name=name, grain="", columns=(VALUE,)) for name in ("first", "second", "third"))
PEOPLE = Table(name="people", grain="", columns=(STUDENT_ID,))
EXPLAINED = Table(name="explained", grain="", columns=REASON)

calls = []


@step("First", FIRST)
def first(starts: Annotated[int | None, Setting("models.starts")]):
    calls.append("first")
    yield FIRST, {"value": [min(starts or 5, 10)]}
    yield note("qmatrix.bent_slightly", "monotonicity", items=["item01"])


@step("Second", SECOND)
def second(rows: Annotated[pl.DataFrame, FIRST], seed: Annotated[int, Setting("pathways.seed")]):
    calls.append("second")
    yield SECOND, rows + seed
    yield warning("levels.out_of_order", "levels")
    yield warning("estimation.unconverged", "LLM", model="LLM")


@pytest.fixture
def work(tmp_path):
    (tmp_path / "cache").mkdir()
    calls.clear()

    def start(**settings):
        run_id = f"run{len(list(tmp_path.iterdir()))}"
        (tmp_path / run_id).mkdir()
        folder = Folder(tmp_path / run_id, {"exam": "e", "year": 2020, "run_id": run_id})
        return Work(Inputs(folder, Study(**settings), {PROGRESS: lambda: None}), tmp_path / "cache")

    return start


def test_order_follows_from_the_declarations_and_findings_come_most_pressing_first(work):
    (done := work(pathways={"seed": 2})).side_by_side([second, first], workers=2)
    assert done.inputs.read(SECOND)["value"].item() == 7
    assert [each.subject for each in done.findings()] == ["LLM", "levels", "monotonicity"]


def test_independent_steps_run_at_the_same_time(work):
    both = threading.Barrier(2, timeout=60)

    def meeting(table):
        def meet():
            yield table, {"value": [both.wait()]}

        meet.__name__ = table.name
        return step("Meeting", table)(meet)

    (done := work()).side_by_side([meeting(FIRST), meeting(SECOND)], workers=2)
    assert {done.inputs.read(table)["value"].item() for table in (FIRST, SECOND)} == {0, 1}


@pytest.mark.parametrize(
    ("settings", "again"),
    [
        ({"reports": {"title": "New"}}, []),
        ({"pathways": {"seed": 1}}, ["second"]),
        ({"models": {"starts": 6}}, ["first", "second"]),
        ({"models": {"starts": 11}}, ["first"]),  # which then gives what it gave before
    ],
)
def test_a_changed_setting_recomputes_only_what_depends_on_it(work, settings, again):
    (earlier := work(models={"starts": 10})).side_by_side([first, second])
    calls.clear()
    (later := work(**{"models": {"starts": 10}} | settings)).side_by_side([first, second])
    assert calls == again
    assert later.findings() == earlier.findings()
    assert pl.read_parquet(later.inputs.folder.files(SECOND))["run_id"].item() == "run2"


def test_a_reused_reason_takes_the_new_name_of_its_skill(work):
    @step("Explaining", EXPLAINED)
    def explain():
        calls.append("explain")
        yield EXPLAINED, [{"reason": note("linking.not_compared", "", year=2020, attributes=["A1"])}]

    for name in ("Old name", "Scientific Inq. skills"):
        (done := work(attributes={"a1": {"name": name}})).in_turn([explain])
        assert done.inputs.read(EXPLAINED)["reason"].item().endswith(f"only 2020 has it: {name}.")
    assert calls == ["explain"]


def test_nothing_personal_is_cached(work, tmp_path):
    @step("Naming", PEOPLE)
    def name():
        yield PEOPLE, {"student_id": ["pupil-1"]}

    work().in_turn([name])
    assert not any((tmp_path / "cache").iterdir())


def test_a_step_that_does_not_apply_takes_with_it_only_those_that_need_it(work):
    @step("Third", THIRD)
    def third(rows: Annotated[pl.DataFrame | None, SECOND] = None):
        yield THIRD, {"value": [rows is None]}

    (done := work()).side_by_side([step("First", FIRST, when=lambda _: False)(first.function), second, third])
    assert not calls
    assert done.inputs.read(THIRD)["value"].item() == 1
    with pytest.raises(LookupError, match="second"):
        done.inputs.read(SECOND)


def test_an_undeclared_parameter_is_an_error():
    with pytest.raises(TypeError, match="where `rows` comes from"):
        step("Guessing")(lambda rows: None)


def test_reading_what_no_step_writes_is_an_error(work):
    with pytest.raises(LookupError, match="second reads first"):
        work().side_by_side([second])


def test_two_steps_may_not_write_one_table(work):
    with pytest.raises(ValueError, match="both write first"):
        work().side_by_side([first, step("Again", FIRST)(second.function)])


@pytest.mark.parametrize(
    ("written", "message"),
    [([], "did not write first"), ([FIRST, FIRST], "first twice"), ([FIRST, SECOND], "does not declare")],
)
def test_a_step_writes_just_what_it_declares_and_once(work, written, message):
    with pytest.raises(ValueError, match=message):
        work().in_turn([step("Writing", FIRST)(lambda: ((table, []) for table in written))])
