"""What is said about the skills agrees with the figures, in each report and in the terminal."""

import re
from dataclasses import replace

import pytest

from cdm_engine import skill_evidence
from tasks.reports.contents.headlines import cautions
from tasks.reports.contents.results import Results
from tasks.reports.pages.cohort import cohort_report
from tasks.reports.pages.technical import technical_report
from tasks.reports.terminal.summary import summary
from tests.exams import DINA_ALONE
from tests.reports.papers import NAMES, section, text
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY, SKILL_EVIDENCE
from warehouse.schema.pathways import LEARNING_ORDER, PATHWAY_STATES
from warehouse.schema.statistics import ATTRIBUTE_RELIABILITY

MIXED = "The evidence for separate skills is mixed."


@pytest.fixture
def results(odd, monkeypatch):
    """Odd 2020, whose rows a test may change."""
    found = Results.of(odd.warehouse, odd.warehouse.snapshot().current_run("odd", 2020))
    monkeypatch.setattr(Results, "of", lambda *_: found)
    return found


def change(results, table, **values):
    results.tables[table][:] = [replace(row, **values) for row in results.tables[table]]


def first_screen_and_terminal(odd, results):
    terminal = " ".join(summary(odd.warehouse, results.run.run_id).split())
    return text(cohort_report(results).partition("<nav")[0]), terminal


@pytest.mark.parametrize(
    ("found_by", "has_verdicts", "lead", "tests"),
    [
        ("shuffles", True, MIXED, 1),
        ("held_out", False, MIXED, 1),
        ("neither", True, "This year's answers alone do not show separate skills.", 0),
    ],
)
def test_every_reader_is_told_of_weak_evidence(odd, results, found_by, has_verdicts, lead, tests):
    change(results, SKILL_EVIDENCE, found_by=found_by)
    if not has_verdicts:
        change(results, SKILL_EVIDENCE, skills_are_distinct=False, answers_show="one_ability")
        change(results, ATTRIBUTE_MASTERY, is_determined=False)
    technical = text(section(technical_report(results, odd.warehouse), "dimensions"))
    classroom = [next(cautions(results, reader)).lead for reader in ("class", "student")]
    for said in (*first_screen_and_terminal(odd, results), technical, *classroom):
        assert lead in said
        assert "The answers show" not in said
    assert technical.count("This test finds the skills.") == tests


@pytest.mark.parametrize(
    ("share", "lead"), [(0.02, "almost nothing beyond"), (0.05, "only a little beyond"), (0.2, "more than")]
)
def test_the_first_screen_says_what_the_skills_add(odd, results, share, lead):
    change(results, ATTRIBUTE_RELIABILITY, beyond_total=share)
    for said in first_screen_and_terminal(odd, results):
        assert f"The skills tell {lead} the total" in said
        assert f"a further {share:.0%} of" in said
        assert MIXED not in said


@pytest.mark.parametrize(
    ("model", "marks", "standard"),
    [("discrete", None, "the model's"), ("graded", 0.6, "the board's: a borderline master earns 60%")],
)
def test_reports_name_the_model_and_whose_standard_it_is(odd, results, model, marks, standard):
    change(results, SKILL_EVIDENCE, mastery_model=model, borderline_marks=marks)
    cohort, technical = text(cohort_report(results)), text(technical_report(results, odd.warehouse))
    terminal = first_screen_and_terminal(odd, results)[1]
    assert f"The {model} model diagnoses" in cohort
    assert f"fit of the {model} model" in technical
    assert f"Model {model}:" in terminal
    for said in (cohort, technical, terminal):
        assert f"The standard of mastery is {standard}" in said
        assert ("the order depends on the cuts" in said) == (model == "graded")


@pytest.mark.parametrize(
    ("supports", "lead", "advises"),
    [
        ((0.9, 0.9, 0.9), "The commonest order of learning is {} → {} → {}.", True),
        ((0.9, 0.9, 0.6), "The order of learning is clear only in part: {} → {} → {}.", True),
        ((0.9, 0.5, 0.5), "No order of learning can be concluded.", False),
    ],
)
def test_the_order_is_stated_only_as_far_as_it_is_firm(odd, results, supports, lead, advises):
    rows = results.tables[LEARNING_ORDER]
    rows[:] = [replace(row, support=row.place and supports[row.place - 1]) for row in rows]
    first_screen, terminal = first_screen_and_terminal(odd, results)
    for said in (first_screen, terminal):
        assert lead.format(*NAMES.values()) in said
    assert ("usually gained" in cohort_report(results)) == advises
    assert advises or "next thing to learn" not in first_screen


def test_an_order_is_not_the_commonest_if_its_rival_holds_more_students(results):
    rows = results.tables[PATHWAY_STATES]
    rival = results.profiles.alternatives[0]
    [apart] = [step.profile.state for step in rival if not step.profile.is_dominant]
    rows[:] = [replace(row, students=400) if row.state.startswith(apart) else row for row in rows]
    first_screen = text(cohort_report(replace(results)))
    assert "commonest order of learning" not in first_screen
    assert re.search("clear only in part: .* / ", first_screen)


def test_linked_years_gain_verdicts_only_by_both_tests_and_keep_them(
    board, small_exam, tmp_path, monkeypatch
):
    """Equal cohorts sit in four linked years, and the tests are made to differ."""
    figures = {
        "neither": {"shown": "one ability", "p_value": 0.5, "gain_error": 9},
        "shuffles": {"gain_error": 9},
        "both": {},
    }
    (study := tmp_path / "study.toml").write_text(f"linking = {{ anchors = 'all' }}\n{DINA_ALONE}")
    years = ("neither", "shuffles", "both", "neither")
    for year, found_by in enumerate(years):
        monkeypatch.setattr(
            "tasks.analysis.models.evidence.skill_evidence",
            lambda *args, own=figures[found_by], **more: replace(skill_evidence(*args, **more), **own),
        )
        board.ingest(small_exam(seed=year, students=200), year=2020 + year, study=study)
    stored = board.sql("select found_by, skills_are_distinct from skill_evidence order by year")
    assert stored.rows() == list(zip(years, (False, False, True, True), strict=True))
