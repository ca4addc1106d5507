"""Each report in headless Chromium, on a desktop, on a phone and as printed."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from cdm_engine import QMatrix, random_truth
from cdm_engine.reading_exam import reading_truth
from tasks.simulation.cohorts import write_cohort
from tests.reports.papers import QUICK

LAYOUT = Path(__file__).with_name("layout.js").read_text()
SCREENS = (("screen", 1100), ("screen", 360), ("print", 688))  # the last is A4 within its margins
KINDS = {
    "cohort": ([], 2020),
    "cohort with a hierarchy": ([], 2022),
    "trend": (["--trend"], None),
    "class": (["--group", "school=Small"], 2020),
    "school": (["--group", "school=North"], 2020),
    "student": (["--student", "x" * 200], 2020),
    "side by side": (["--score", 7], 2020),
}


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    """`faults(html)`: console messages, errors, dialogs, requests for anything else, and faults of layout."""
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    def look(html):
        file, found = tmp_path_factory.mktemp("page") / "report.html", []
        file.write_text(html, "utf-8")
        with browser.new_page(offline=True) as page:
            for event in ("console", "pageerror", "request"):
                page.on(event, lambda what: found.append(getattr(what, "url", str(what))))
            page.goto(file.as_uri())
            for media, width in SCREENS:
                page.emulate_media(media=media)
                page.set_viewport_size({"width": width, "height": 800})
                found += [f"{media} {width}: {fault}" for fault in page.evaluate(LAYOUT)]
        return [fault for fault in found if fault != file.as_uri()]

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        yield look


def test_the_check_notices_each_kind_of_fault(faults):
    labels = '<svg width="60"><text y="20">one</text><text y="22">another, too long</text></svg>'
    found = " ".join(
        faults(f'{labels}<img src="absent.png" width="400"><script>throw Error("oops")</script>')
    )
    assert all(fault in found for fault in ("one over another", "cut off", "wider", "absent.png", "oops"))


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("kind", KINDS)
def test_each_report_opens_offline_without_a_fault(faults, report, kind, language):
    options, year = KINDS[kind]
    assert faults(report(*options, "--language", language, year=year)) == []


@pytest.mark.parametrize("exam", ["reading", "eleven", "ecpe"])
def test_no_label_overlaps_with_few_or_many_attributes(faults, report, board, tmp_path, request, exam):
    if exam == "ecpe":
        folder = request.getfixturevalue("shared_data") / "ecpe"
    else:
        eleven = QMatrix.of(np.vstack([np.eye(11)] * 3))
        truth = reading_truth(0) if exam == "reading" else random_truth(eleven)
        folder = write_cohort(tmp_path, truth, 500, seed=0).parent
    study = tmp_path / "study.toml"
    study.write_text(
        QUICK.replace('"GDINA", "DINA", "mixed"', '"DINA"') + "split_half = false\n[ahm]\npropose = false"
    )
    board.ingest(folder / "responses.csv", exam, qmatrix=folder / "qmatrix.csv", study=study)
    student = board.sql("from students")["student_id"][0]
    assert faults(report(board=board, exam=exam)) == []
    assert faults(report("--student", student, "--language", "zh", board=board, exam=exam)) == []
