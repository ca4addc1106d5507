"""Each report in a headless browser: on two phones, on a desktop, printed, and checked by axe-core.

The browser is Chromium, unless TEST_BROWSER names another program, such as firefox-esr. One test always
uses Firefox.
"""

import os
import shutil
from contextlib import contextmanager
from functools import partial
from io import BytesIO

import polars as pl
import pytest
from pypdf import PdfReader

from benchmarks import growth
from tasks.simulation.cohorts import write_reading_exam
from tests.exams import DINA_ALONE
from tests.reports.browsing import PAPERS, access_faults, layout_faults, print_faults
from tests.reports.firefox import firefox
from tests.reports.papers import ITEMS

pytestmark = pytest.mark.xdist_group("browser")

BROWSER = os.environ.get("TEST_BROWSER", "chromium")
IS_FIREFOX = "firefox" in BROWSER
# The exam `odd` has long names, hidden groups, students who missed items, and an unlinked year.
KINDS = {
    "cohort": ([], 2020),
    "technical": (["--technical"], 2022),
    "trend": (["--trend"], None),
    "hidden class": (["--group", "school=Small"], 2020),
    "student": (["--student", "x" * 200], 2020),
    "side by side": (["--score", 7], 2020),
}


@contextmanager
def chromium(program, _):
    from playwright.sync_api import sync_playwright

    @contextmanager
    def open_one(url):
        with context.new_page() as page:
            events = []
            for event in ("console", "pageerror", "request"):
                page.on(event, lambda what: events.append(getattr(what, "url", str(what))))
            page.goto(url)
            events.remove(url)
            yield page, events

    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=["--disable-gpu"]) as browser,
    ):
        context = browser.new_context(offline=True)
        yield open_one


@contextmanager
def browser(name, tmp_path_factory):
    """Gives `opened`, as in `with opened(html) as (page, events)`: messages, errors and further requests."""
    if not (program := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on the PATH")

    def open_one(html):
        (file := tmp_path_factory.mktemp("page") / "report.html").write_text(html, "utf-8")
        return visit(file.as_uri())

    with (firefox if "firefox" in name else chromium)(program, tmp_path_factory.mktemp("profile")) as visit:
        yield open_one


def faults_in(opened, html, *checks):
    checks = checks or (layout_faults, access_faults, print_faults)
    with opened(html) as (page, events):
        return [fault for check in checks for fault in check(page)] + events


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    with browser(BROWSER, tmp_path_factory) as open_one:
        yield open_one


@pytest.fixture(scope="module")
def faults(opened):
    return partial(faults_in, opened)


@pytest.fixture(scope="module")
def classroom(odd, tmp_path_factory):
    """The class page and the printable file of a teacher's list, which has an absentee and a slip."""
    folder, marks = tmp_path_factory.mktemp("class"), [1, 0, 1] * 5
    rows = [["Name", *ITEMS], ["Flo Adeyemi", *marks], ["王伟", *marks[:9]], ["Al"], ["Bo", 7, *marks[1:]]]
    (folder / "class.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows), "utf-8")
    odd.cli("export", "calibration", "--exam", "odd", "--year", 2020, "--out", folder / "paper.zip")
    odd.cli("score", folder / "class.csv", "--calibration", folder / "paper.zip", "--out", folder / "out")
    return [(folder / "out" / name).read_text("utf-8") for name in ("class.html", "students.html")]


@pytest.fixture(scope="module")
def reading(new_board, tmp_path_factory):
    """The demo's exam, with a school of 400."""
    board, responses = new_board(), write_reading_exam(tmp_path_factory.mktemp("reading"), 2000, seed=0)
    pl.read_csv(responses).with_columns(school=pl.int_range(2000) // 400).write_csv(responses)
    study = responses.with_name("study.toml")
    study.write_text(study.read_text() + DINA_ALONE)
    board.ingest(responses, study=study)
    return {"board": board, "exam": "small"}


def test_the_checks_notice_each_kind_of_fault(faults):
    page = """<main><svg width="60"><text y="20">one</text><text y="22">another, too long</text></svg>
    <img src="absent.png" width="400"><script>throw Error("oops")</script><p style="color:#bbb">pale</p>
    <table><tr><td>1</td></tr></table><table><thead><tr><th></th></tr></thead></table>
    <p style="width:3em;overflow-wrap:anywhere">Text structure</p>
    <details class="review"></details><details class="review"><svg aria-label="folded"></svg></details>
    <h1>A</h1><h3>Top</h3><figure style="break-before:page">
    <div style="height:1500px"></div></figure></main>"""
    found = " ".join(faults(page))
    layout = ("one over another", "cut off", "broken: structure", "wider", "oops")
    access = ("color-contrast", "heading-order", "no name", "no row header", "no values")
    headers = ("no column headers", "blank header")
    printed = ("chart split", "parted: Top", "not printed: folded")
    assert [fault for fault in (*layout, *access, *headers, *printed) if fault not in found] == []
    assert "absent.png" in found or IS_FIREFOX  # its driver does not watch requests


@pytest.mark.parametrize("kind", KINDS)
def test_each_report_fits_is_accessible_and_prints_whole(faults, report, kind):
    options, year = KINDS[kind]
    assert faults(report(*options, year=year)) == []
    assert faults(report(*options, "--language", "zh", year=year), layout_faults, print_faults) == []


def test_a_teachers_pages_fit_are_accessible_and_print_whole(faults, classroom):
    assert [fault for page in classroom for fault in faults(page)] == []


def test_reports_fit_and_print_whole_in_firefox(report, classroom, tmp_path_factory):
    with browser("firefox-esr", tmp_path_factory) as opened:
        for page in (report("--language", "zh"), *classroom):
            assert faults_in(opened, page, layout_faults, partial(print_faults, papers=["A4"])) == []


@pytest.mark.parametrize("options", [[], ["--technical"], ["--student", 1], ["--group", "school=North"]])
def test_reports_on_booklets_without_a_qmatrix_have_no_fault(faults, report, marked, options):
    assert faults(report(*options, "--language", "zh", board=marked, exam="small")) == []


@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_demos_charts_print_whole_and_a_students_report_on_one_sheet(
    faults, opened, report, reading, language
):
    assert faults(report("--language", language, **reading), layout_faults, print_faults) == []
    with opened(report("--student", "sim-0000001", "--language", language, **reading)) as (page, _):
        assert [len(PdfReader(BytesIO(page.pdf(format=paper))).pages) for paper in PAPERS] == [1, 1]


@pytest.mark.skipif(IS_FIREFOX, reason="it clicks and scrolls through Playwright")
def test_a_school_of_400_is_short_and_keeps_its_header_ids_and_skills_in_view(opened, report, reading):
    with opened(report("--group", "school=0", **reading)) as (page, _):
        assert page.locator(".roster tbody tr").count() == 400
        for width in (320, 390, 1280):
            page.set_viewport_size({"width": width, "height": 700})
            assert page.evaluate("document.documentElement.scrollHeight") < 6000
            page.click("nav a[href='#roster']")
            (part := page.locator(".part").nth(3)).locator("summary").click()
            (row := part.locator("tbody tr").nth(40)).scroll_into_view_if_needed()
            names = part.locator("thead .skill")
            assert "Finding information" in names.all_inner_texts()
            for each in (row.locator("th"), row.locator("td").last, names.first, names.last):
                box = each.bounding_box()
                assert 0 <= box["x"] <= width - box["width"] and -1 <= box["y"] <= 701 - box["height"]  # noqa: PT018
            part.locator("summary").click()
        page.emulate_media(media="print")
        assert page.locator(".roster tbody tr").last.evaluate("(row) => row.checkVisibility()")
        assert list(layout_faults(page)) == []


def test_no_label_overlaps_or_breaks_with_thirteen_long_names(faults, report, real_exam, tmp_path):
    board, study = real_exam("timss2003"), tmp_path / "study.toml"
    names = (
        f'{key} = {{ name = "Understanding proportional relationships, part {key}" }}'
        for key in board.sql("from attributes")["attribute"]
    )
    study.write_text("[attributes]\n" + "\n".join(names))
    student = board.sql("select min(student_id) from students").item()
    for options in ([], ["--technical"], ["--student", student], ["--group", "class=1"]):
        assert faults(report(*options, "--study", study, board=board, exam="real"), layout_faults) == []


def test_reports_of_growth_fit_are_accessible_and_print_whole(faults, board, tmp_path):
    q, drawn = growth.paper(3), growth.cohort("in order", 300, 1, attributes=3)
    pl.DataFrame(q.entries.astype(int), q.attributes).with_columns(item=pl.Series(q.items)).write_csv(
        tmp_path / "q.csv"
    )
    (study := tmp_path / "study.toml").write_text(
        'qmatrix = "q.csv"\nresponses = { groups = ["form"] }\nlinking = { anchors = "all" }\n' + DINA_ALONE
    )
    for term, sat in enumerate(drawn.panel.papers):
        rows = pl.DataFrame(sat.answers, q.items).with_row_index("student_id", 1)
        rows.with_columns(form=pl.col("student_id") % 10).write_csv(tmp_path / "term.csv")
        board.ingest(tmp_path / "term.csv", exam=f"maths@{term + 1}", study=study)
    assert board.cli("follow", "--exam", "maths").exit_code == 0
    for options in ([], ["--group", "form=3"], ["--student", 7]):
        board.cli("report", "--exam", "maths", "--growth", "--out", tmp_path / "growth.html", *options)
        assert faults((tmp_path / "growth.html").read_text()) == [], options
