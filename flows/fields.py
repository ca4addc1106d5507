"""The flows' parameters, as people fill them in on Prefect's form."""

import os
from pathlib import Path
from typing import Annotated
from uuid import UUID

from prefect import get_client
from prefect.runtime import deployment
from pydantic import BeforeValidator

from flows.options import DEFAULT_WAREHOUSE, WAREHOUSE_SETTING
from warehouse.errors import Refusal


def _tidied(value: object) -> object:
    """Trims a pasted path, and takes an empty one for none, since it would mean the working folder."""
    return (value.strip() or None) if isinstance(value, str) else value


def _trimmed(value: object) -> object:
    return value.strip() if isinstance(value, str) else value


Name = Annotated[str, BeforeValidator(_trimmed)]
RequiredPath = Annotated[Path, BeforeValidator(_tidied)]
OptionalPath = Annotated[Path | None, BeforeValidator(_tidied)]


def warehouse_of(given: Path | None) -> Path:
    if not deployment.id:
        return given or Path(os.environ.get(WAREHOUSE_SETTING) or DEFAULT_WAREHOUSE)
    return lasting_folder("warehouse", given, WAREHOUSE_SETTING)


def lasting_folder(field: str, given: Path | None, setting: str) -> Path:
    """Gives the folder named, or else the deployment's own, or else that of the variable `setting`."""
    named = given or _deployed(field) or os.environ.get(setting)
    if not named:
        raise Refusal(
            f"No {field} is named. Give its path in the `{field}` field, or set {setting} and deploy again."
        )
    folder = Path(named).expanduser()
    if deployment.id and not folder.is_absolute():  # a worker deletes the folder that it ran a flow in
        raise Refusal(f"The `{field}` field needs a full path, which starts with /. It has {folder}.")
    return folder


def _deployed(field: str) -> str:
    if not deployment.id:
        return ""
    parameters = get_client(sync_client=True).read_deployment(UUID(deployment.id)).parameters
    return str(parameters.get(field) or "").strip()
