"""A server's address and password, and the owner-only file in which `cogpath serve` leaves them."""

import os
import secrets
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import httpx

from warehouse.errors import Refusal
from warehouse.files import replacing

FILE_NAME = "cogpath.env"
URL, LOGIN = "PREFECT_API_URL", "PREFECT_API_AUTH_STRING"


@dataclass(frozen=True)
class Access:
    url: str
    login: str | None = field(repr=False)  # user:password

    @classmethod
    def read(cls, home: Path) -> Self | None:
        try:
            words = shlex.split((home / FILE_NAME).read_text())
        except FileNotFoundError:
            return None
        settings = dict(word.split("=", 1) for word in words if "=" in word)
        return cls(settings[URL], settings[LOGIN])

    def write(self, home: Path) -> Path:
        """As lines for a shell to source."""
        with replacing(home / FILE_NAME) as partial:
            partial.touch(0o600)
            partial.write_text("".join(f"export {k}={shlex.quote(v)}\n" for k, v in self.settings().items()))
        return home / FILE_NAME

    def settings(self) -> dict[str, str]:
        return {URL: self.url} | ({LOGIN: self.login} if self.login else {})

    def answers(self, timeout: float) -> bool:
        user, _, password = (self.login or "").partition(":")
        try:
            reply = httpx.get(f"{self.url.rstrip('/')}/hello", auth=(user, password), timeout=timeout)
        except httpx.TransportError:
            return False
        if reply.status_code == httpx.codes.UNAUTHORIZED:
            raise Refusal(f"The Prefect server at {self.url} wants its password: set {LOGIN}.")
        return reply.is_success

    def use(self) -> None:
        """Points this process, and those that it starts, at the server."""
        from prefect.context import refresh_global_settings_context

        os.environ.update(self.settings())
        refresh_global_settings_context()


def new_login() -> str:
    return f"cogpath:{secrets.token_urlsafe(24)}"
