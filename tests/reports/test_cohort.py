import base64
import logging
import re
from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import polars as pl
import pytest
from jinja2 import UndefinedError

from cdm_engine.findings import warning
from tasks.release import announcing
from tasks.reports.contents.results import Results
from tasks.reports.pages import cohort
from tasks.reports.pages.cohort import COHORT_REPORT
from tasks.reports.pages.rendering import environment
from tasks.runtime.rows import finding_row
from tasks.runtime.stored import Tables, row_type
from tests.exams import DINA_ALONE
from tests.reports.papers import FORMULA, NAMES, ODD_IDS, SCRIPT, section, table_rows, text
from warehouse.schema.runs import FINDINGS


@pytest.fixture(scope="module")
def page(report):
    return report()


@pytest.fixture(scope="module")
def technical(report):
    return report("--technical")


@pytest.fixture(scope="module")
def results(odd):
    return Results.of(odd.warehouse, odd.warehouse.snapshot().current_run("odd", 2020))


def stored_report(board, run_id):
    return board.warehouse.reports(run_id) / COHORT_REPORT


def test_an_ingest_stores_the_report_that_the_command_writes(odd, page):
    run = odd.warehouse.snapshot().current_run("odd", 2020)
    assert stored_report(odd, run.run_id).read_text("utf-8") == page


def test_mastery_and_its_interval_are_those_of_sql(odd, page):
    shown = text(section(page, "mastery"))
    for row in odd.sql("from attribute_mastery where year = 2020").iter_rows(named=True):
        estimate = "Cannot be determined" if row["attribute"] == "A4" else f"{row['mastery']:.1%}"
        ends = (f"{row[end]:.1%}" for end in ("mastery_low", "mastery_high"))
        interval = " to ".join({"0.0%": "<0.1%", "100.0%": ">99.9%"}.get(end, end) for end in ends)
        assert f"About {row['attribute']}. {estimate} {interval}" in shown


def test_the_findings_come_first_and_give_the_dominant_path(odd, page):
    gained = odd.sql("from learning_order where year = 2020 and place > 0 order by place")["attribute"]
    findings = text(page.partition("<section")[0])
    assert " → ".join(NAMES[name] for name in gained) in findings
    assert f"{FORMULA} could come anywhere" in findings
    assert f"This exam cannot determine: {FORMULA}." in findings


def test_the_map_and_the_ladder_show_the_states_merged_over_the_undetermined_skill(odd, page):
    drawing, ladder = (text(section(page, name).partition("</svg>")[0]) for name in ("paths", "levels"))
    for state, students, theta in odd.sql(
        "select state[:3], sum(students), weighted_avg(theta, students) from pathway_states "
        "where year = 2020 group by 1 having sum(students) > 60"
    ).iter_rows():
        assert f"{state} {students / 1200:.1%}" in drawing
        assert f"{state} {theta:z.2f}".replace("-", "−") in ladder


def test_the_model_table_is_that_of_sql(odd, technical):
    for row in odd.sql("from model_fits where year = 2020").iter_rows(named=True):
        figures = " ".join(f"{row[name]:,.0f}" for name in ("n_parameters", "deviance", "aic", "bic"))
        assert f"{row['model']} {figures}" in text(section(technical, "models").replace("✓", ""))


def test_a_hierarchy_brings_its_hci_and_is_not_passed_off_as_a_finding(odd, technical, report):
    mean = odd.sql("from ahm_summary")["mean_hci"].item()
    assert f"(HCI) is {mean:.2f}" in text(report("--technical", year=2022))
    assert "an assumption, not a finding" in text(report(year=2022))
    assert "HCI" not in text(technical)


def test_a_small_group_and_the_one_that_would_reveal_it_are_hidden(odd, page):
    assert set(odd.sql("from groups where year = 2020 and is_hidden")["group_name"]) == {"Tiny", "Small"}
    shown = text(section(page, "groups"))
    assert "North 390" in shown
    assert "Hidden groups: 2" in shown
    assert "Tiny" not in page
    assert "Small " not in shown.replace("Small figures", "")


def test_many_groups_are_shown_as_a_spread(odd, report, monkeypatch):
    monkeypatch.setattr("tasks.reports.contents.groups.MOST_GROUPS", 2)
    schools = odd.sql("from group_mastery where year = 2020 and grouped_by = 'school' and attribute = 'A1'")
    deciles = " ".join(f"{schools['mastery'].quantile(cut, 'linear'):.0%}" for cut in (0.1, 0.5, 0.9))
    assert f"{SCRIPT} {deciles}" in text(section(report(), "groups"))


def test_raters_agreement_and_an_item_with_dif_are_shown(board, small_exam, report, tmp_path):
    exam, girl = small_exam(students=2000), pl.int_range(2000) < 800
    rows = pl.read_csv(exam.responses).with_columns(
        sex=girl, item01=pl.when(girl).then(1).otherwise("item01")
    )
    rows.write_csv(tmp_path / "responses.csv")
    for rater in "ab":
        (tmp_path / f"{rater}.csv").write_bytes(exam.qmatrix.read_bytes())
    study = tmp_path / "study.toml"
    study.write_text(f'{DINA_ALONE}[design]\nraters = ["a.csv", "b.csv"]\n[responses]\ngroups = ["sex"]')
    board.ingest(tmp_path / "responses.csv", study=study)
    shown, gap = (
        text(report("--technical", board=board, exam="small")),
        board.sql("from item_dif where item = 'item01'")["dif"],
    )
    assert "All 1.00 1.00 0" in shown
    assert f"item01 sex: true false {100 * gap.item():+.1f}" in shown


def test_names_stay_text_and_no_student_is_named(page, technical):
    for each in (page, technical):
        assert SCRIPT in text(each)
        assert not re.search("<script|<img|<i>last|<Sons|pupil-|学生甲", each)


def test_the_boards_report_has_no_statistics_and_no_skill_by_its_code_alone(page):
    shown = text(re.sub('<span class="tag">.*?</span>', "", page)).replace("About A", "")
    assert not re.search(r"\bA\d\b|BIC|SRMSR|RMSEA|Wald|\w_\w", shown)


def test_each_warning_stands_beside_what_it_qualifies(results):
    found = [
        warning("skills.unreliable", "A1", attribute="A1", reliability=0.5, limit=0.7, misjudged=0.27),
        warning("pathways.too_few", "pathway 2", pathway=2, fewest=200),
        warning("groups.dif", "class", column="class", items=["item01"]),
        warning("fit.pairs", "item pairs", pairs=[]),
        warning("answers.many_blanks", "cohort", share=0.4),
    ]
    stored = [row_type(FINDINGS)(**finding_row(each, results.words), step="") for each in found]
    page = cohort.cohort_report(replace(results, tables=Tables(results.tables.folder, {"findings": stored})))
    [row] = [text(each) for each in section(page, "mastery").split("<tbody>") if "About A1." in each]
    assert f"{SCRIPT} is not measured reliably: about 27%" in row
    assert "Pathway 2 holds fewer" in text(section(page, "paths"))
    assert "differently by class on item01" in text(section(page, "groups"))
    assert "share a passage" in text(section(page, "trust"))
    assert "40% of the cells are blank" in text(page.partition('class="tiles"')[0])
    assert f"Take care with verdicts on: {SCRIPT}." in text(page.partition("<section")[0])


def test_a_questions_chart_is_a_table_of_the_skills_held_and_their_success(odd, technical):
    card = section(technical, "questions").partition("<h4>item01</h4>")[2].partition("</table>")[0]
    without, with_it = odd.sql("from item_probabilities where year = 2020 and item = 'item01' order by held")[
        "probability"
    ]
    assert table_rows(card) == [
        ["Skills held", "Success"],
        ["None", f"{without:.0%}"],
        [SCRIPT, f"{with_it:.0%}"],
    ]


def test_the_artifacts_hold_text_and_a_picture_but_no_student(odd, results, monkeypatch):
    made = {}
    monkeypatch.setattr(announcing, "flow_run", SimpleNamespace(id="running"))
    monkeypatch.setattr(announcing, "show", lambda key, _, body: made.update({key: body()}))
    monkeypatch.setattr(announcing, "get_run_logger", logging.getLogger)
    monkeypatch.setattr(announcing, "standing", lambda _: ("Published.", None))
    announcing.write_report.fn(SimpleNamespace(warehouse=odd.warehouse, id=results.run.run_id))

    assert NAMES["A2"] in text(made["summary"])
    assert not re.search(r"<|\[link|\*so\*|pupil-", made["summary"])
    assert {row.count("|") for row in made["summary"].splitlines() if row.startswith("|")} == {4}
    picture = ElementTree.fromstring(base64.b64decode(made["pathway-map"].partition(",")[2][:-1]))
    assert "111" in picture.itertext()
    assert not picture.findall(".//{*}script")


def test_the_map_can_be_a_file_of_its_own(odd, tmp_path):
    odd.cli("report", "--exam", "odd", "--year", 2020, "--out", tmp_path / "map.svg")
    labels = " ".join(ElementTree.parse(tmp_path / "map.svg").getroot().itertext())
    assert "odd, 2020: 1,200 students" in labels
    assert "Costs $5 & $6" in labels


def test_a_failure_to_draw_loses_no_run(board, small_exam, monkeypatch, caplog):
    def fail(*_, **__):
        raise RuntimeError(ODD_IDS[-1])

    monkeypatch.setattr(cohort, "render", fail)
    monkeypatch.setattr(announcing.progress, "handlers", [caplog.handler])
    run_id = board.ingest(small_exam(students=200).responses, report=True)
    assert board.sql("from runs where is_current")["run_id"].to_list() == [run_id]
    assert not stored_report(board, run_id).exists()
    assert "The run is stored, but its report is not" in caplog.text
    assert ODD_IDS[-1] not in caplog.text


def test_a_run_that_is_not_current_says_so(odd, report, page, tmp_path):
    board = odd.copy(tmp_path / "copy")
    run_id = board.warehouse.snapshot().current_run("odd", 2022).run_id
    assert board.cli("rollback", "--exam", "odd", "--year", 2022, "--withdraw").exit_code == 0
    assert "not the published results" in report("--run", run_id, board=board, year=None)
    assert "not the published results" not in page


def test_findings_are_in_the_reports_language_with_the_boards_names(odd, report):
    notes = text(section(report("--technical", "--language", "zh"), "checks").partition("<ul")[2])
    assert re.search(f"考查 {re.escape(FORMULA)} 的每道题[^。]*{re.escape(SCRIPT)}。", notes)
    assert not re.search("([a-z]+ ){3}", notes.replace(NAMES["A2"], ""))


@pytest.mark.parametrize("use", ["tables.level", "tables.levels[0].nome is none"])
def test_a_misspelt_table_or_column_fails_in_a_template(results, use):
    with pytest.raises(UndefinedError):
        environment("en").from_string(f"{{{{ {use} }}}}").render(tables=results.tables)
