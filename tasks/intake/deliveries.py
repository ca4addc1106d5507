"""The inbox's layout: EXAM/YEAR.csv, with a marker beside it that says the copy is complete.

No waiting time can tell a finished copy from one that stalled or broke off, so only the sender can.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import RLock
from typing import Any, Literal, get_args

from filelock import FileLock

from tasks.study import Study
from warehouse.errors import Refusal
from warehouse.files import replacing

MarkerKind = Literal["ready", "done", "refused", "failed", "cancelled"]
MARKERS: tuple[MarkerKind, ...] = get_args(MarkerKind)
TABLES = ("qmatrix", "key", "hierarchy", "anchors", "passages")  # taken by name, without a study file
HOLD = "hold"  # a file of this name keeps its exam's deliveries back for approval
RESPONSES = re.compile(r"(\d{4})\.(?!toml$)\w+")
KNOWN = re.compile(rf"\d{{4}}\.\w+(\.({'|'.join(MARKERS)}))?|study\.toml")  # responses, markers, settings

_answering = RLock()


@dataclass(frozen=True)
class Delivery:
    responses: Path
    marked_at: int  # the marker's change time: unlike its modification time, no copy can carry it over

    def marker(self, kind: MarkerKind) -> Path:
        return _marker(self.responses, kind)

    def is_ready(self) -> bool:
        """Whether the marker is newer than the file. It is not while the file is being replaced."""
        return 0 < _changed_at(self.responses) <= self.marked_at

    def is_held(self) -> bool:
        return any(file.stem.lower() == HOLD for file in self.responses.parent.iterdir())

    def parameters(self) -> dict[str, Any]:
        folder, year = self.responses.parent, self.responses.stem
        studies = [file for file in (folder / f"{year}.toml", folder / "study.toml") if file.exists()]
        return {
            "exam": folder.name,
            "year": int(year),
            **({"study": studies[0]} if studies else _tables(folder)),
        }

    def answer(self, kind: MarkerKind, text: str) -> None:
        """Replaces the marker with the outcome. That may name students, so only its owner can read it."""
        with _answering:
            for earlier in MARKERS[1:]:
                self.marker(earlier).unlink(missing_ok=True)
            with replacing(self.marker(kind)) as partial:
                partial.touch(0o600)
                partial.write_text(f"{text}\n")
            if self._is_unanswered():  # else a newer delivery may have arrived
                self.marker("ready").unlink()

    def cancel(self) -> None:
        """Marks the delivery as cancelled, unless it has been answered or delivered again."""
        with _answering:
            if self._is_unanswered():
                again = f"touch {self.marker('ready').name} again"
                self.answer("cancelled", f"Its run was cancelled. To have it ingested after all, {again}.")

    def _is_unanswered(self) -> bool:
        return _changed_at(self.marker("ready")) == self.marked_at


def inbox_lock(inbox: Path) -> FileLock:
    """The lock that lets one run at a time work on the inbox. It raises Timeout rather than wait."""
    return FileLock(inbox / ".lock", blocking=False)


def survey(inbox: Path) -> tuple[list[Delivery], list[str]]:
    """The complete deliveries, and what the others are waiting for."""
    deliveries, notices = [], []
    for file in sorted(inbox.glob("[!.]*/*")):
        if RESPONSES.fullmatch(file.name):
            delivery = Delivery(file, _changed_at(_marker(file, "ready")))
            if delivery.is_ready():
                deliveries.append(delivery)
            elif max(_changed_at(_marker(file, kind)) for kind in MARKERS) < _changed_at(file):
                notices.append(f"{file} waits. Once the copy is complete, touch {file.name}.ready beside it.")
    return deliveries, [*notices, *_unread(inbox)]


def _unread(inbox: Path) -> Iterator[str]:
    """Describes each marker that has no file, and each file that no ingest would read."""
    named = {file for study in inbox.glob("[!.]*/*.toml") for file in _named_by(study)}
    for file in sorted(inbox.rglob("*")):
        parts = file.relative_to(inbox).parts
        if not file.is_file() or any(part.startswith(".") for part in parts):
            continue
        is_table = file.stem.lower() in TABLES and not file.with_name("study.toml").exists()
        is_known = len(parts) == 2 and (KNOWN.fullmatch(file.name) or is_table or file.stem.lower() == HOLD)
        if file.suffix == ".ready":
            if not file.with_suffix("").exists():
                yield f"{file} marks no file: there is no {file.stem} beside it."
        elif not (is_known or file.resolve() in named):
            yield (
                f"{file} is not read. Name responses EXAM/YEAR.csv, with the year's four digits, and "
                "settings EXAM/study.toml. A study file must name its tables."
            )


def _named_by(study: Path) -> list[Path]:
    with suppress(Refusal, OSError):  # its ingest says what is wrong with it
        return [file.resolve() for file in Study.load(study).files().values()]
    return []


def _tables(folder: Path) -> dict[str, Path]:
    files = [file for file in sorted(folder.iterdir()) if file.stem.lower() in TABLES]
    tables = {file.stem.lower(): file for file in files}
    if len(tables) < len(files):
        raise Refusal(f"{folder} has two files for one table: {', '.join(f.name for f in files)}. Keep one.")
    return tables


def _marker(responses: Path, kind: MarkerKind) -> Path:
    return responses.with_name(f"{responses.name}.{kind}")


def _changed_at(path: Path) -> int:
    try:
        return path.stat().st_ctime_ns
    except FileNotFoundError:
        return 0
