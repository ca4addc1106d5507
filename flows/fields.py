"""The flows' parameters, as people fill them in on Prefect's form."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated
from uuid import UUID

from prefect import get_client
from prefect.runtime import deployment
from pydantic import BeforeValidator

from flows.options import DEFAULT_WAREHOUSE, WAREHOUSE_SETTING
from tasks.release import APPROVE, ROLL_BACK, SIGN_OFF_PAGE
from warehouse.errors import Refusal
from warehouse.store import Warehouse


def _tidied(value: object) -> object:
    """Trims a pasted path, and takes an empty one for none, since it would mean the working folder."""
    return (value.strip() or None) if isinstance(value, str) else value


def _trimmed(value: object) -> object:
    return value.strip() if isinstance(value, str) else value


Name = Annotated[str, BeforeValidator(_trimmed)]
RequiredPath = Annotated[Path, BeforeValidator(_tidied)]
OptionalPath = Annotated[Path | None, BeforeValidator(_tidied)]


def form_words(fields: Iterable[str]) -> dict[str, str]:
    """Gives what a form's user calls each option and command that a message may advise."""
    return {
        "year": "the `years` field",  # unless the form has a `year`
        **{name: f"the `{name}` field" for name in fields},
        "`cogpath runs`": f"The page {SIGN_OFF_PAGE}",
        "`cogpath approve`": f"`{APPROVE}`",
        "`cogpath rollback`": f"`{ROLL_BACK}`",
    }


def warehouse_of(given: Path | None) -> Path:
    if not deployment.id:
        return given or Path(os.environ.get(WAREHOUSE_SETTING) or DEFAULT_WAREHOUSE)
    return lasting_folder("warehouse", given, WAREHOUSE_SETTING, _may_be_a_warehouse)


def lasting_folder(field: str, given: Path | None, setting: str, exists: Callable[[Path], bool]) -> Path:
    """Gives the folder named, or else the deployment's own, or else that of the variable `setting`.

    A deployment makes only its own folder, since any other that is missing was probably mistyped.
    """
    own = _deployed(field) or os.environ.get(setting)
    if not (named := given or own):
        raise Refusal(
            f"No {field} is named. Give its path in the `{field}` field, or set {setting} and deploy again."
        )
    folder = Path(named).expanduser()
    if deployment.id and not folder.is_absolute():  # a worker deletes the folder that it ran a flow in
        raise Refusal(f"The `{field}` field needs a full path, which starts with /. It has {folder}.")
    if deployment.id and not (
        exists(folder) or (own and folder.resolve() == Path(own).expanduser().resolve())
    ):
        raise Refusal(
            f"There is no {field} at {folder}, so nothing was done. Correct the `{field}` field, or leave it "
            f"empty for the service's own. To start a new {field}, first make an empty folder for it."
        )
    return folder


def _may_be_a_warehouse(folder: Path) -> bool:
    """Says whether the folder is a warehouse, or is empty but for a cache."""
    return Warehouse.exists(folder) or (folder.is_dir() and {*folder.iterdir()} <= {Warehouse(folder).cache})


def _deployed(field: str) -> str:
    if not deployment.id:
        return ""
    parameters = get_client(sync_client=True).read_deployment(UUID(deployment.id)).parameters
    return str(parameters.get(field) or "").strip()
