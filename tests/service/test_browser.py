"""The UI in headless Chromium, used as a new operator would."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.service.processes import PATIENCE, wait_for
from warehouse.store import Warehouse

pytestmark = pytest.mark.xdist_group("service")

QUIET_BROWSER = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    with sync_playwright() as playwright:
        expect.set_options(timeout=PATIENCE * 1000)
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)


@pytest.fixture
def page(browser, service):
    """Signed in. It must ask no other site for anything."""
    origin, requests = service.access.url.removesuffix("api"), []
    with browser.new_context(base_url=origin) as context:
        context.set_default_timeout(PATIENCE * 1000)
        context.on("request", lambda request: requests.append(request.url))
        page = context.new_page()
        page.goto("/")
        page.get_by_role("textbox").fill(service.access.login)
        page.get_by_role("button", name="Login").click()
        expect(page.get_by_role("link", name="Deployments").first).to_be_visible()
        yield page
    assert [url for url in requests if url.startswith("http") and not url.startswith(origin)] == []


def test_an_operator_starts_a_held_run_from_the_form_and_reaches_its_report(service, browser, page, exam):
    page.get_by_role("link", name="Deployments").first.click()
    page.get_by_role("link", name="one-year").click()
    page.get_by_role("button", name="Run", exact=True).click()
    page.get_by_role("menuitem", name="Custom run").click()
    expect(page.get_by_text("The exam's name, the same every year.")).to_be_visible()
    page.get_by_role("textbox", name="responses").fill(f"{exam.responses}\n")
    page.get_by_role("textbox", name="exam").fill("browser ")
    page.get_by_role("spinbutton", name="year").fill("2024")
    page.get_by_role("tab", name="path").first.click()
    paths = page.get_by_role("tabpanel", name="path").get_by_role("textbox")
    paths.first.fill(f" {exam.qmatrix}\n")
    expect(paths.last).to_have_value(str(service.warehouse))
    paths.last.fill("")
    page.get_by_role("switch", name="hold").click()
    page.get_by_role("button", name="Submit").click()

    run = service.ended("browser 2024")
    assert (run["state_type"], run["state_name"]) == ("COMPLETED", "Held"), run["state"]["message"]
    (stored,) = [each for each in Warehouse.open(service.warehouse).snapshot().runs if each.exam == "browser"]
    assert f"run {stored.run_id} is held for approval, and NOT published" in service.log(run["id"])
    page.goto(f"/v2/runs/flow-run/{run['id']}")
    page.get_by_role("tab", name="Task Runs").click()
    expect(page.get_by_role("link", name="Publishing")).to_be_visible()
    page.get_by_role("tab", name="Artifacts").click()
    expect(page.get_by_text("What Great Expectations checked")).to_be_visible()
    page.get_by_role("heading", name="report", exact=True).click()
    page.get_by_role("link", name="Open the cohort report").click()
    expect(page.get_by_role("heading", name="browser 2024")).to_be_visible()
    expect(page.get_by_role("contentinfo")).to_contain_text(stored.run_id)
    assert "pupil-" not in page.content()

    with browser.new_page() as stranger:
        stranger.goto(page.url)
        expect(stranger.get_by_role("button", name="Login")).to_be_visible()
        assert stored.run_id not in stranger.content()


def test_a_year_that_is_cancelled_through_the_menu_is_not_taken_from_the_inbox_again(
    service, page, slow_exam
):
    folder = service.warehouse / "inbox" / "unwanted"
    shutil.copytree(slow_exam.responses.parent, folder, ignore=shutil.ignore_patterns("*.toml"))
    (folder / "2024.csv.ready").touch()
    ingest = service.at_task("unwanted 2024", "Fitting GDINA")
    inbox = service.outermost(ingest)
    page.goto(f"/v2/runs/flow-run/{inbox}")
    page.get_by_role("button", name=re.compile("open menu", re.I)).first.click()
    page.get_by_role("menuitem", name="Cancel").click()
    page.get_by_role("button", name="Cancel Flow Run").click()

    for each in (inbox, ingest):
        assert service.reaches(each, "CANCELLED", "FAILED", "CRASHED", "COMPLETED")["type"] == "CANCELLED"
    wait_for(lambda: not any(service.warehouse.glob("drafts/*")))
    assert [file.name for file in folder.glob("2024.csv.*")] == ["2024.csv.cancelled"]
    assert "unwanted" not in {run.exam for run in Warehouse.open(service.warehouse).snapshot().runs}
