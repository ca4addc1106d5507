"""Makes Prefect's SQLite transactions wait for one another, where they would fail with status 503.

Prefect begins most of them as DEFERRED. If such a one reads and then writes, as a submission does, SQLite
refuses it at once when another has written meanwhile. An IMMEDIATE one waits for the write lock first.
"""

from typing import Any

from prefect.server.database.configurations import AioSqliteConfiguration
from prefect.server.database.dependencies import provide_database_interface, set_database_config


class _Immediate(AioSqliteConfiguration):
    def begin_transaction(self, session: Any, with_for_update: bool = False) -> Any:
        return super().begin_transaction(session, with_for_update=True)


def queue_writers() -> None:
    usual = provide_database_interface().database_config
    if isinstance(usual, AioSqliteConfiguration):
        set_database_config(_Immediate(usual.connection_url))
