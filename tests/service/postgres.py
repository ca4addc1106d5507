"""A PostgreSQL server of the test's own, which listens only on a socket in a private folder."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.service.processes import running, wait_for


@dataclass(frozen=True)
class Postgres:
    programs: Path
    folder: Path

    @property
    def url(self):
        return f"postgresql+asyncpg://prefect@/postgres?host={self.folder}"

    def sql(self, query):
        """Gives what the query prints, or nothing if the server does not answer."""
        words = [self.programs / "psql", "-h", self.folder, "-U", "prefect", "-XAtc", query, "postgres"]
        return subprocess.run(words, capture_output=True, text=True).stdout.strip()


@contextmanager
def postgres():
    if not (
        initdb := shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default="")
    ):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        server, account = Postgres(Path(initdb).resolve().parent, Path(folder)), {"cwd": folder}
        if os.getuid() == 0:  # it will not run as root
            shutil.chown(folder, "nobody")
            account["user"] = "nobody"
        making = [
            server.programs / "initdb",
            "--no-sync",
            "--encoding=UTF8",
            "--locale=C",
            "-U",
            "prefect",
            "data",
        ]
        subprocess.run(making, check=True, capture_output=True, **account)
        serving = [server.programs / "postgres", "-D", "data", "-k", folder, "-h", "", "-F"]
        with running(serving, server.folder / "log", **account) as process:
            wait_for(lambda: server.sql("select 1") or process.poll() is not None)
            assert process.poll() is None, (server.folder / "log").read_text()
            try:
                yield server
            finally:
                process.send_signal(signal.SIGINT)  # it then waits for no client
