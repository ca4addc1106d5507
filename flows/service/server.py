"""A Prefect server in a child process, which ends when its parent does, however that happens."""

import gc
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from flows.service.access import Access
from warehouse.errors import Refusal

START_SECONDS = 180  # by judgement, ample for a first start, which makes the database
STOP_SECONDS = 10  # after which the server is killed; by judgement, ample for a graceful stop
DATABASE_SETTINGS = ("PREFECT_SERVER_DATABASE_CONNECTION_URL", "PREFECT_API_DATABASE_CONNECTION_URL")


class Server:
    def __init__(self, home: Path, host: str, port: int, login: str, settings: Mapping[str, str]) -> None:
        self.log = home / "cogpath-server.log"
        self._host, self._port, self._login = host, port, login
        self._settings = {**_guarded(login), **_own_files(home), **settings}

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()  # closes its standard input, and waits for it

    @property
    def access(self) -> Access:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self._host, self._host)
        return Access(f"http://{f'[{host}]' if ':' in host else host}:{self._port}/api", self._login)

    def start(self) -> None:
        """Returns at once, so that the caller can do other work while the server starts."""
        with self._listen() as listener, self.log.open("ab") as output:
            self._port = listener.getsockname()[1]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
                env={**os.environ, **self._settings},
                pass_fds=[listener.fileno()],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C reaches the parent alone, which still has states to report
            )

    def wait_until_ready(self) -> None:
        """The socket already listens, so the first request simply waits for its answer."""
        if self.access.failure(timeout=START_SECONDS) is not None:
            raise Refusal(f"The Prefect server did not start; {self.log} says why.")

    def has_stopped(self) -> bool:
        return self._process.poll() is not None

    def _listen(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self._host else socket.AF_INET
        try:
            return socket.create_server((self._host, self._port), family=family)
        except OSError as error:
            place = f"{self._host}:{self._port}"
            raise Refusal(f"Cannot listen on {place}: {error.strerror}. Choose another --port.") from None


def _own_files(home: Path) -> dict[str, str]:
    """Gives the server a database of its own: it would migrate the user's beyond an older Prefect's reach."""
    database = dict.fromkeys(DATABASE_SETTINGS, f"sqlite+aiosqlite:///{home}/cogpath.db")
    return database | {"PREFECT_SERVER_MEMO_STORE_PATH": str(home / "cogpath-memo.toml")}


def _guarded(login: str) -> dict[str, str]:
    return {
        "PREFECT_SERVER_API_AUTH_STRING": login,
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": "",
        "PREFECT_SERVER_UI_API_URL": "/api",  # the page's own origin, whatever the port or tunnel
    }


def _serve(descriptor: int) -> None:
    import uvicorn
    from filelock import FileLock
    from prefect.server.api.server import create_app
    from prefect.settings import get_current_settings

    from flows.service import report_page, sqlite

    starting = FileLock(get_current_settings().home / "cogpath-start.lock")

    class OneAtATime(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            with starting:  # two servers must not migrate one database at once
                await super().startup(sockets)

    sqlite.queue_writers()
    app = create_app()
    report_page.add_to(app, app.api_app)  # type: ignore[attr-defined]
    server = OneAtATime(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))

    def stop_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        server.should_exit = True
        threading.Event().wait(STOP_SECONDS)
        os._exit(1)

    threading.Thread(target=stop_with_parent, daemon=True).start()
    server.run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    gc.set_threshold(100_000)  # the default collects so often that it adds a third to Prefect's imports
    _serve(int(sys.argv[1]))
    os._exit(0)  # the parent is waiting, and tearing down Prefect's modules takes a second
