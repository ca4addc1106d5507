"""Deciding about runs through the deployments, and what the forms refuse."""

import html
import re
import shlex
import sqlite3
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from types import SimpleNamespace
from unittest import mock

import pytest

from flows import fields
from flows.signoff import approve_run, discard_run, roll_back_year
from tasks.release.restating import restate
from tasks.runtime import faults
from tests.boards import cogpath
from tests.service.processes import wait_for
from warehouse.errors import Refusal

pytestmark = pytest.mark.xdist_group("service")


def amend(board, exam, folder, name="small"):
    """Stores a held run with one late script, and gives its id and what the command printed."""
    header, script = exam.responses.read_text().splitlines()[:2]
    (folder / "late.csv").write_text(f"{header}\n{script.replace('pupil-00000', 'pupil-late')}\n")
    printed = board.cli("amend", folder / "late.csv", "--exam", name, "--year", 2020)
    assert printed.exit_code == 0, printed.stderr
    return board.warehouse.snapshot().runs_of(name)[-1].run_id, printed.stdout


def test_a_decision_is_recorded_once_and_one_that_is_unclear_changes_nothing(published, exam, tmp_path):
    def refused(flow, *arguments):
        before = board.warehouse.snapshot()
        with pytest.raises(Refusal) as refusal:
            flow.fn(*arguments, warehouse=board.root)
        assert board.warehouse.snapshot() == before
        return str(refusal.value)

    board = published.copy(tmp_path / "copy")
    run, _ = amend(board, exam, tmp_path)
    for flow in (approve_run, discard_run):
        assert "There is no run 'nonsense'" in refused(flow, "nonsense", "Kim", "Checked")
        assert "The `by` field is empty" in refused(flow, run, " ", "Checked")
        assert "The `reason` field is empty" in refused(flow, run, "Kim", "")
    assert "The `by` field is empty" in refused(roll_back_year, "small", 2020, "", "Wrong")
    approve_run.fn(run[:6], "Kim", "Checked", board.root)
    assert "It was approved by Kim" in refused(approve_run, run, "Lee", "Again")
    assert "is not held" in refused(discard_run, run, "Lee", "Too late")
    roll_back_year.fn("small", 2020, "Lee", "Wrong", warehouse=board.root)
    assert "is no longer current" in refused(approve_run, run, "Kim", "Checked")
    roll_back_year.fn("small", 2020, "Max", "All wrong", withdraw=True, warehouse=board.root)
    assert board.sql("select action, actor, reason from events order by happened_at").rows()[-3:] == [
        ("approve", "Kim", "Checked"),
        ("rollback", "Lee", "Wrong"),
        ("withdraw", "Max", "All wrong"),
    ]


def test_the_approve_command_that_amend_prints_works_as_printed(published, exam, tmp_path):
    board = published.copy(tmp_path / "a copy")
    (command,) = re.findall("`cogpath (approve .*?)`", amend(board, exam, tmp_path)[1])
    assert cogpath(*shlex.split(command)).exit_code == 0
    assert board.sql("select student_id from amendments").item() == "pupil-late"


def test_an_amendment_awaits_approval_in_the_ui_until_it_is_discarded_there(
    service, own, published, exam, tmp_path
):
    own.ingest(exam, "amended")
    run, _ = amend(own, exam, tmp_path, "amended")
    page = wait_for(lambda: f"run {run} is held" in (text := service.pinned("sign-off")) and text, 0.5)
    assert "in both 600 added 1 removed 0" in " ".join(page.split())
    assert "pupil-" not in page
    service.command(
        main=partial(restate, published.copy(tmp_path / "other").warehouse), **service.access.settings()
    ).finish()
    for each in service.api("artifacts/filter", {"artifacts": {"key": {"any_": ["sign-off"]}}}):
        links = html.unescape(each["description"])  # the key's page shows that of any one warehouse
        assert re.search(rf"\[Awaiting approval: 1\]\(\S+\), in {re.escape(str(own.root))}", links)
        assert f"(/artifacts/artifact/{each['id']})" in links
    discarding = service.trigger("discard/held-run", run=f" {run}\n", by="Kim", reason="Not ours")
    assert f"Run {run} of amended 2020 is discarded" in service.reaches(discarding)["message"]
    assert run not in service.pinned("sign-off")
    assert own.sql("select actor, reason from events where action = 'discard'").rows() == [
        ("Kim", "Not ours")
    ]


def test_a_deployment_makes_no_folder_but_its_own(published, tmp_path, monkeypatch):
    monkeypatch.setattr(fields, "deployment", SimpleNamespace(id="deployed"))
    monkeypatch.setattr(fields, "_deployed", lambda _: str(tmp_path / "own"))
    (tmp_path / "empty").mkdir()
    assert fields.warehouse_of(None) == tmp_path / "own"
    for folder in (tmp_path / "own", tmp_path / "empty", published.root):
        assert fields.warehouse_of(folder) == folder
    for folder in (tmp_path / "onw", tmp_path, published.root / "runs"):
        with pytest.raises(Refusal, match="There is no warehouse at"):
            fields.warehouse_of(folder)


@pytest.mark.parametrize("year", [24, 224, 3024, 20244])
def test_a_mistyped_year_is_refused(board, exam, year):
    with pytest.raises(Refusal, match=f"{year} is not a year"):
        board.ingest(exam, year=year)


def test_such_a_year_that_an_earlier_release_stored_can_be_used_and_put_right(warm, exam, tmp_path):
    def done(*words):
        result = warm.cli(*words)
        assert result.exit_code == 0, result.stderr

    with mock.patch("tasks.intake.opening.YEARS", range(1, 10_000)):  # as in 0.2.0
        first = warm.ingest(exam, year=24)
    cohort = ("--exam", "small", "--year", 24)
    done("report", *cohort, "--out", tmp_path / "24.html")
    done("export", "students", *cohort, "--out", tmp_path / "24.csv")
    done("erase", "--student", "pupil-00007", *cohort, "--reason", "Asked", "--yes")
    done("rollback", *cohort, "--withdraw")
    done("rollback", "--to", first)
    assert warm.sql("select year, count(*) from students group by all").rows() == [(24, 599)]
    done("rollback", *cohort, "--withdraw")
    warm.ingest(exam, year=2024)
    done("verify")
    assert warm.sql("select year from runs where is_current").item() == 2024


def test_advice_names_only_what_the_form_has():
    token = faults.options.set(fields.form_words(["years", "study"]))
    text = faults.respelled("Check --year and --study. `cogpath runs` lists them.")
    faults.options.reset(token)
    assert (
        text == "Check the `years` field and the `study` field. The page /artifacts/key/sign-off lists them."
    )


def test_a_submission_waits_while_another_writes_to_the_database(service):
    """`python -m benchmarks submissions` tries a hundred, beside four ingests."""
    deployment = service.api("deployments/name/discard/held-run")["id"]
    never = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2199-01-01T00:00:00Z"}}
    submission = {"parameters": {"run": "0", "by": "Kim", "reason": "A trial"}, "state": never}
    database = sqlite3.connect(service.folder / "home" / "cogpath.db", timeout=60)
    with ThreadPoolExecutor() as threads, closing(database):
        database.execute("begin immediate")
        reply = threads.submit(service.api, f"deployments/{deployment}/create_flow_run", submission)
        assert not wait([reply], timeout=1).done  # a refusal would come at once
    assert reply.result()["state_type"] == "SCHEDULED"
