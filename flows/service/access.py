"""A server's address and password, and the owner-only file in which `cogpath serve` leaves them."""

import os
import secrets
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import httpx
from filelock import FileLock

from warehouse.errors import Refusal
from warehouse.files import replacing

FILE_NAME = "cogpath.env"
URL, LOGIN = "PREFECT_API_URL", "PREFECT_API_AUTH_STRING"
CONNECT_SECONDS = 2  # by judgement, short, since Prefect's client tries four times
RETRIES = 8  # it waits 2, 4, 8... seconds between them, so 8 outlast an outage of about eight minutes


@dataclass(frozen=True)
class Access:
    url: str = field(repr=False)
    login: str | None = field(repr=False)  # user:password

    @classmethod
    def configured(cls) -> Self | None:
        """Gives the server that Prefect's own settings name, if any."""
        from prefect.settings import get_current_settings

        api = get_current_settings().api
        login = api.auth_string.get_secret_value() if api.auth_string else None
        return cls(api.url.rstrip("/"), login) if api.url else None

    @classmethod
    def read(cls, home: Path) -> Self | None:
        try:
            words = shlex.split((home / FILE_NAME).read_text())
        except FileNotFoundError:
            return None
        settings = dict(word.split("=", 1) for word in words if "=" in word)
        return cls(settings[URL], settings[LOGIN])

    def write(self, home: Path) -> Path:
        """Saves the settings as lines for a shell to source, in a file that only its owner can read."""
        lines = [f"export {name}={shlex.quote(value)}" for name, value in self.settings().items()]
        lines.append(f'export no_proxy="{urlsplit(self.url).hostname},${{no_proxy:-${{NO_PROXY:-}}}}"')
        with replacing(home / FILE_NAME) as partial:
            partial.touch(0o600)
            partial.write_text("\n".join([*lines, ""]))
        return home / FILE_NAME

    @property
    def origin(self) -> str:
        """The server's scheme, host and port, without any password that the address holds."""
        address = urlsplit(self.url)
        return f"{address.scheme}://{address.netloc.rpartition('@')[2]}"

    def settings(self) -> dict[str, str]:
        return {URL: self.url} | ({LOGIN: self.login} if self.login else {})

    def bypass_proxy(self) -> None:
        """Keeps plain HTTP, which a proxy could read, from any proxy, here and in child processes."""
        address = urlsplit(self.url)
        others = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
        if address.scheme == "http" and others != "*" and address.hostname not in others.split(","):
            os.environ["no_proxy"] = ",".join(filter(None, (others, address.hostname)))

    def failure(self, timeout: float) -> str | None:
        """Says why the server does not answer, if so. Prefect's client asks, as it has the certificates."""
        from prefect import get_client, settings

        self.bypass_proxy()
        chosen: dict[Any, object] = {
            settings.PREFECT_API_URL: self.url,
            settings.PREFECT_API_AUTH_STRING: self.login,
            settings.PREFECT_CLIENT_MAX_RETRIES: 0,
        }
        patience = {"timeout": httpx.Timeout(timeout, connect=CONNECT_SECONDS)}
        try:
            with settings.temporary_settings(chosen), get_client(patience, sync_client=True) as client:
                client.read_flows(limit=1)
        except httpx.HTTPStatusError as error:
            if error.response.status_code in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
                raise Refusal(
                    f"The Prefect server at {self.origin} wants its password: set {LOGIN}."
                ) from None
            return f"status {error.response.status_code}"
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            return str(error) if isinstance(error, httpx.TransportError) else "its reply is not Prefect's"
        return None

    def use(self) -> None:
        """Points this process, and those that it starts, at the server."""
        from prefect.context import refresh_global_settings_context

        self.bypass_proxy()
        os.environ.update(self.settings())
        os.environ.setdefault("PREFECT_CLIENT_MAX_RETRIES", str(RETRIES))
        refresh_global_settings_context()


def new_login() -> str:
    return f"cogpath:{secrets.token_urlsafe(24)}"


def prefect_home() -> Path:
    from prefect.settings import get_current_settings

    home = get_current_settings().home
    home.mkdir(0o700, parents=True, exist_ok=True)
    return home


def serving_lock() -> FileLock:
    """Gives the lock that `cogpath serve` holds, so its password never goes to whoever has the port next."""
    return FileLock(prefect_home() / "cogpath-serve.lock", blocking=False)
