"""Looking in the inbox for `cogpath serve`, which starts a run only when there is work for one."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from uuid import UUID

from filelock import Timeout
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.exceptions import ObjectNotFound

from tasks.intake.deliveries import Delivery, inbox_lock, survey
from tasks.release.artifacts import show_inbox

log = logging.getLogger("cogpath.inbox")


@dataclass
class Watchdog:
    """Starts the inbox's deployment when a file is ready, and none of its own runs is still at work."""

    inbox: Path
    deployment: UUID
    _run: UUID | None = None  # the last that it started
    _deliveries: list[Delivery] = field(default_factory=list)  # for which it did
    _notices: list[str] | None = None  # those that the UI shows

    def look(self) -> None:
        with get_client(sync_client=True) as client:
            is_awaiting = self._is_awaiting_its_run(client)
            deliveries, notices = survey(self.inbox)
            self._announce(notices)
            if is_awaiting:
                return
            self._run, self._deliveries = None, self._unless_taken(deliveries)
            if self._deliveries and not client.read_deployment(self.deployment).paused:
                self._run = client.create_flow_run_from_deployment(self.deployment, name="inbox").id

    def _announce(self, notices: list[str]) -> None:
        if notices != self._notices:
            for notice in (each for each in notices if each not in (self._notices or ())):
                log.warning(notice)
            show_inbox(self.inbox, notices)
            self._notices = notices

    def _is_awaiting_its_run(self, client: SyncPrefectClient) -> bool:
        try:
            state = client.read_flow_run(self._run).state if self._run else None
        except ObjectNotFound:
            return False
        if state and state.is_cancelled():  # before it began, or it would have marked them itself
            for delivery in self._deliveries:
                delivery.cancel()
        return bool(state and not state.is_final())

    def _unless_taken(self, deliveries: list[Delivery]) -> list[Delivery]:
        try:
            with inbox_lock(self.inbox):
                return deliveries
        except Timeout:  # a run that someone else started is at work
            return []
