"""One `cogpath serve` does for every test here that needs one. Those are marked as one xdist group."""

import shutil
import ssl
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from cdm_engine import random_truth
from tasks.simulation.cohorts import write_cohort
from tests.exams import Exam
from tests.service.processes import QUICK_START, serving
from tests.shortcuts import FULL_CHAINS


@pytest.fixture(scope="package")
def service(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("service"), **QUICK_START) as service:
        yield service


@pytest.fixture(scope="session")
def slow_exam(tmp_path_factory):
    """Its first fits take many seconds."""
    folder, entries = tmp_path_factory.mktemp("slow"), np.eye(12, dtype=int)
    truth = random_truth(np.vstack([entries, entries, entries + np.roll(entries, 1, axis=1)]))
    responses = write_cohort(folder, truth, students=50_000, seed=0).rename(folder / "2024.csv")
    return Exam(responses, folder / "qmatrix.csv")


@pytest.fixture(scope="session")
def exam(small_exam):
    return small_exam()


@pytest.fixture
def warm(published, new_board, tmp_path):
    """An empty warehouse whose cache already holds the fits of `exam`, for tests that are not about those."""
    shutil.copytree(published.root / "cache", tmp_path / "warm" / "cache")
    return new_board(tmp_path / "warm", FULL_CHAINS)


@pytest.fixture(scope="package")
def own(service, published, new_board):
    """The service's own warehouse, whose cache holds the fits of `exam` too."""
    shutil.copytree(published.root / "cache", service.warehouse / "cache", dirs_exist_ok=True)
    return new_board(service.warehouse, FULL_CHAINS)


class StandIn(BaseHTTPRequestHandler):
    """Answers as an empty Prefect server does, and keeps what it is asked."""

    def answer(self):
        self.server.asked.append(self.path)
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(404 if "csrf" in self.path else 200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"[]")

    do_GET = do_POST = do_CONNECT = answer


@pytest.fixture
def stand_in():
    def start(certificate=None):
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), StandIn))
        server.asked = []
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        stack.callback(server.shutdown)
        return server

    with ExitStack() as stack:
        yield start
