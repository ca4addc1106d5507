"""The UI in headless Chromium, used as a new operator would."""

import os
import re
import shutil
import zipfile
from urllib.parse import unquote

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.service.processes import PATIENCE, wait_for
from warehouse.store import Warehouse

pytestmark = pytest.mark.xdist_group("service")

SCHOOLS = ("North", "St Mary's <b>& 第一</b>", "South")
LINKS = ("Open the cohort report", "Schools' reports")
QUIET_BROWSER = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    with sync_playwright() as playwright:
        expect.set_options(timeout=PATIENCE * 1000)
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)


@pytest.fixture(scope="module")
def page(browser, service):
    """Signed in. It must ask no other site for anything."""
    origin, requests = service.access.url.removesuffix("api"), []
    with browser.new_context(base_url=origin, reduced_motion="reduce") as context:
        context.set_default_timeout(PATIENCE * 1000)
        context.on("request", lambda request: requests.append(request.url))
        page = context.new_page()
        page.goto("/deployments")
        sign_in(page, service.access.login)
        expect(page.get_by_role("link", name="one-year")).to_be_visible()
        yield page
        page.close()
    assert [url for url in requests if url.startswith("http") and not url.startswith(origin)] == []


def sign_in(page, password):
    page.get_by_role("textbox").fill(password)
    page.get_by_role("button", name="Login").click()


def submit(page):
    with page.expect_response("**/create_flow_run") as reply:
        page.get_by_role("button", name="Submit").click()
    assert reply.value.ok


def with_schools(exam, folder):
    """The exam's students, 200 to a school, and a study file that says so."""
    schools = pl.Series("school", [each for each in SCHOOLS for _ in range(200)])
    pl.read_csv(exam.responses).with_columns(schools).write_csv(folder / "schools.csv")
    (folder / "study.toml").write_text(f'qmatrix = "{exam.qmatrix}"\n[responses]\ngroups = ["school"]\n')
    return folder / "schools.csv", folder / "study.toml"


def test_a_board_goes_from_a_held_ingest_through_approval_to_a_schools_report(
    service, own, browser, page, exam, tmp_path
):
    responses, study = with_schools(exam, tmp_path)
    page.get_by_role("link", name="one-year").click()
    page.get_by_role("button", name="Run", exact=True).click()
    page.get_by_role("menuitem", name="Custom run").click()
    expect(page.get_by_text("The exam's name, the same every year.")).to_be_visible()
    page.get_by_role("textbox", name="responses").fill(f"{responses}\n")
    page.get_by_role("textbox", name="exam").fill("browser ")
    page.get_by_role("spinbutton", name="year").fill("2024")
    page.get_by_role("tab", name="path").nth(1).click()
    paths = page.get_by_role("tabpanel", name="path").get_by_role("textbox")
    paths.first.fill(f" {study}\n")
    expect(paths.last).to_have_value(str(service.warehouse))
    paths.last.fill("")
    page.get_by_role("switch", name="hold").click()
    submit(page)
    page.goto("about:blank")  # the UI is costly to keep open

    run = service.ended("browser 2024")
    assert (run["state_type"], run["state_name"]) == ("COMPLETED", "Held"), run["state"]["message"]
    (stored,) = own.warehouse.snapshot().runs_of("browser")
    assert f"run {stored.run_id} is held for approval, and NOT published" in service.log(run["id"])
    assert "browser 2024 awaits approval" in service.pinned("sign-off")
    page.goto(f"/v2/runs/flow-run/{run['id']}?tab=Artifacts")
    expect(page.get_by_text("What Great Expectations checked")).to_be_visible()
    page.get_by_role("heading", name="report", exact=True).click()
    expect(page.get_by_test_id("markdown-display")).to_contain_text("It would get those of 600 students.")
    cohort, schools = (page.get_by_role("link", name=name).get_attribute("href") for name in LINKS)
    page.get_by_role("link", name="Approve", exact=True).click()
    expect(page.get_by_role("textbox", name="run", exact=True)).to_have_value(stored.run_id)
    page.get_by_role("textbox", name="by").fill("Head of assessment")
    page.get_by_role("textbox", name="reason").fill("Read the report")
    submit(page)

    page.goto(cohort)
    expect(page.get_by_role("contentinfo")).to_contain_text(stored.run_id)
    assert "pupil-" not in page.content()
    assert service.ended(f"approve {stored.run_id}")["state_name"] == "Completed"
    approval = own.sql("select approved_by, approval_reason from runs where exam = 'browser' and is_current")
    assert approval.row() == ("Head of assessment", "Read the report")
    assert service.state(run["id"])["name"] == "Approved"
    said = [
        service.state(run["id"])["message"],
        *service.artifacts(run["id"]).values(),
        service.pinned("sign-off"),
    ]
    assert not any("is held" in text for text in said)
    assert service.log(run["id"]).splitlines()[-1] == f"Now Approved. {said[0]}"

    page.goto(schools)
    expect(page.get_by_role("link", name="Download all 3 by school")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download all 3 by school").click()
    with zipfile.ZipFile(download.value.path()) as reports:
        assert len(reports.namelist()) == 3
        assert pupils(reports.read("South.html").decode()) == set(range(400, 600))
    page.goto(schools)
    page.get_by_role("link", name=SCHOOLS[1]).click()
    expect(page.get_by_text("pupil-00200").first).to_be_attached()
    assert pupils(page.content()) == set(range(200, 400))
    assert "pupil-" not in service.everything_prefect_holds()

    with browser.new_page() as stranger:
        stranger.goto(page.url)
        sign_in(stranger, "cogpath:mistyped")
        expect(stranger.get_by_text("That is not the password.")).to_be_visible()
        assert "pupil-" not in stranger.content()
        sign_in(stranger, service.access.login)
        expect(stranger.get_by_text("pupil-00200").first).to_be_attached()

    service.trigger(
        "rollback/published-year", exam="browser", year=2024, by="Kim", reason="Early", withdraw=True
    )
    assert "is no longer current" in service.reaches(run["id"], "Replaced")["message"]
    restoring = wait_for(
        lambda: re.search(r"browser 2024\|Withdrawn<br>\[Restore.*", service.pinned("sign-off")), 0.5
    )
    assert f'"to": "{stored.run_id}"' in unquote(restoring[0])


def pupils(report):
    return set(map(int, re.findall(r"pupil-(\d+)", report)))


def test_a_year_that_is_cancelled_through_the_menu_is_not_taken_from_the_inbox_again(
    service, page, slow_exam
):
    folder = service.warehouse / "inbox" / "unwanted"
    shutil.copytree(slow_exam.responses.parent, folder, ignore=shutil.ignore_patterns("*.toml"))
    (folder / "2024.csv.ready").touch()
    ingest = service.at_task("unwanted 2024", "Opening the files")
    inbox = service.outermost(ingest)
    page.goto(f"/v2/runs/flow-run/{inbox}")
    page.get_by_role("button", name=re.compile("open menu", re.I)).first.click()
    page.get_by_role("menuitem", name="Cancel").click()
    page.get_by_role("button", name="Cancel Flow Run").click()
    service.reaches(inbox, "Cancelling", "Cancelled")
    page.goto("about:blank")

    for each in (inbox, ingest):
        assert service.reaches(each)["type"] == "CANCELLED"
    wait_for(lambda: not any(service.warehouse.glob("drafts/*")))
    assert [file.name for file in folder.glob("2024.csv.*")] == ["2024.csv.cancelled"]
    assert "unwanted" not in {run.exam for run in Warehouse.open(service.warehouse).snapshot().runs}
