"""A Prefect server in a child process, which ends when its parent does, however that happens."""

import gc
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from flows.service.access import Access
from warehouse.errors import Refusal

START_SECONDS = 180
STOP_SECONDS = 10


@dataclass(frozen=True)
class Server:
    access: Access
    process: subprocess.Popen[bytes]
    log: Path

    def wait_until_ready(self) -> None:
        """The socket already listens, so the first request simply waits for its answer."""
        if not self.access.answers(timeout=START_SECONDS):
            raise Refusal(
                f"The Prefect server did not start; {self.log} says why. If another version of Prefect "
                "uses that folder, set PREFECT_HOME to a new one."
            )


@contextmanager
def started(home: Path, host: str, port: int, login: str, settings: Mapping[str, str]) -> Iterator[Server]:
    """Returns at once, so that the caller can do other work while the server starts."""
    log = home / "cogpath-server.log"
    with _listen(host, port) as listener, log.open("ab") as output:
        reachable = "127.0.0.1" if host == "0.0.0.0" else host
        access = Access(f"http://{reachable}:{listener.getsockname()[1]}/api", login)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
            env={**os.environ, **_guarded(login), **settings},
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,  # Ctrl-C reaches the parent alone, which still has states to report
        )
    with process:  # closes the child's standard input, and waits for it
        yield Server(access, process, log)


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port))
    except OSError as error:
        raise Refusal(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port.") from None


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

    starting = FileLock(get_current_settings().home / "cogpath-start.lock")

    class OneAtATime(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            with starting:  # two servers must not migrate one database at once
                await super().startup(sockets)

    server = OneAtATime(uvicorn.Config(create_app(), log_level="warning", timeout_graceful_shutdown=2))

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
