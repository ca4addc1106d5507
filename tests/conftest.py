"""Fixtures that several subjects share. None of them starts a Prefect server."""

import gc
import os
import shutil
import tempfile
from contextlib import ExitStack, nullcontext
from pathlib import Path
from unittest import mock

import pytest

import tasks  # noqa: F401  (switches telemetry off)
from tests.boards import Board, tasks_as_functions
from tests.exams import write_small_exam
from tests.plain_passes import plain_passes
from tests.remembering import remembering_anchors, remembering_chains
from tests.shortcuts import EVERY_SHORTCUT

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
THREADED = ("engine", "runtime", "service")
LONGEST = ("service", "reports", "store", "guide", "engine", "linking", "growth", "statistics")


def pytest_configure(config):
    """Keeps the tests away from the user's own Prefect server, database and warehouse."""
    for name in [name for name in os.environ if name.startswith(("PREFECT_API_", "COGPATH_"))]:
        del os.environ[name]
    home = tempfile.mkdtemp(prefix="cogpath-tests-")
    os.environ.update(PREFECT_HOME=home, PREFECT_SERVER_EPHEMERAL_ENABLED="false")
    os.environ.update(OPENBLAS_NUM_THREADS="1", POLARS_MAX_THREADS="1")  # for the workers, which start later
    config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))
    gc.set_threshold(100_000)  # the default collects so often that it adds a tenth to an ingest


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Workers fill the cores, so threads only contend. The subjects that are about threads keep theirs."""
    os.environ.pop("COGPATH_THREADS", None)
    if "PYTEST_XDIST_WORKER" in os.environ and item.path.parent.name not in THREADED:
        os.environ["COGPATH_THREADS"] = "1"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The folders with the longest tests go first, so that no worker is left to end the run alone.

    Tests that share a fixture of their module go to one worker, so that it is built once.
    """
    places = {folder: place for place, folder in enumerate(LONGEST)}
    items.sort(key=lambda item: places.get(item.path.parent.name, len(places)))
    for item in items:
        scopes = {each[-1].scope for each in item._fixtureinfo.name2fixturedefs.values()}
        if "module" in scopes and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}-{item.path.stem}"))


@pytest.fixture(scope="session")
def workers_folder(tmp_path_factory):
    """A temporary folder that all of this run's workers share."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def _repeating_no_chain_and_waiting_for_no_disk(workers_folder):
    with remembering_chains(workers_folder / "chains"), remembering_anchors(), mock.patch("os.fsync", id):
        yield


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real exams and reference values, which the project may not redistribute."""
    if not SHARED_DATA.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the exams in ../shared/data are absent")
    return SHARED_DATA


@pytest.fixture(scope="session")
def small_exam(tmp_path_factory):
    """`small_exam(seed=0, students=600)`: the paths of simulated `responses` and their `qmatrix`."""
    return lambda *args, **kwargs: write_small_exam(tmp_path_factory.mktemp("exam"), *args, **kwargs)


@pytest.fixture(scope="session")
def new_board(tmp_path_factory):
    """A board with an empty warehouse, for fixtures of any scope. By default it takes every shortcut."""

    def new(root=None, shortcuts=EVERY_SHORTCUT):
        return Board(root or tmp_path_factory.mktemp("warehouse"), shortcuts)

    return new


@pytest.fixture
def board(new_board):
    return new_board()


@pytest.fixture(scope="session")
def published(new_board, small_exam):
    """It has ingested `small_exam()` as small 2020, by no shortcut. It is shared: change only a `copy`."""
    board = new_board(shortcuts=())
    board.ingest(small_exam())
    return board


@pytest.fixture
def open_draft(request, tmp_path_factory, small_exam):
    """`open_draft(file=None, **study)`: a `Run` with an empty draft, by default of `small_exam()`."""
    from tasks.intake.opening import open_run
    from tasks.study import Study

    def open_one(file=None, year=2020, **settings):
        if file is None:
            exam = small_exam()
            file, settings = exam.responses, {"qmatrix": exam.qmatrix} | settings
        root = tmp_path_factory.mktemp("warehouse")
        return drafts.enter_context(open_run(root, "small", year, file, Study.model_validate(settings)))

    is_in_full = request.node.get_closest_marker("validated_in_full")
    with ExitStack() as drafts, tasks_as_functions(), nullcontext() if is_in_full else plain_passes():
        yield open_one


@pytest.fixture
def staged(open_draft):
    """Like `open_draft`, with the files read and scored, and after any steps given as `then`."""
    from tasks.intake.contents import READING

    def stage(file=None, then=(), **settings):
        run = open_draft(file, **settings)
        run.work.in_turn([*READING, *then])
        run.work.write_findings()
        return run

    return stage
