"""The record, inside each stored folder, of what made it and of the files it holds."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from warehouse.errors import Damage
from warehouse.files import checksum, remove, replace_bytes
from warehouse.snapshot import now, read_versioned
from warehouse.version import FORMAT, VERSION

AMENDS = "amends"  # among an amended run's inputs: the run that its scripts were added to
APPEALS = "scripts"  # among an amended run's inputs: the file of those scripts
CALIBRATION = "calibration"  # among an amended run's inputs: the run whose fits it kept
CALIBRATION_FILE = "calibration_file"  # among a run's inputs: an exported calibration, given as its standard
STANDARD = "standard"  # among a linked run's inputs: the run whose calibration it was published on
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Manifest:
    labels: dict[str, str | int]
    inputs: dict[str, str]  # a run's input checksums by role; a product's run ids by year and exam
    settings: dict[str, Any] = field(default_factory=dict)
    flow_run_id: str | None = None
    cogpath_version: str = VERSION
    created_at: str = field(default_factory=now)
    files: dict[str, str] = field(default_factory=dict)  # SHA-256 by name
    rewriting: dict[str, str] = field(default_factory=dict)  # what an unfinished erasure makes of them

    @classmethod
    def read(cls, folder: Path) -> Self:
        stored = read_versioned(folder / MANIFEST)
        try:
            return cls(**{name: value for name, value in stored.items() if name != "format"})
        except TypeError:
            raise Damage(f"{folder / MANIFEST} is damaged. Restore it from a backup.") from None

    def write(self, folder: Path) -> None:
        text = json.dumps({"format": FORMAT, **asdict(self)}, indent=1)
        replace_bytes(folder / MANIFEST, text.encode())

    def seal(self, folder: Path) -> None:
        """Drops scratch files, whose names start with a dot, and records the checksums of the rest."""
        for scratch in [*folder.glob(".*"), folder / MANIFEST]:
            remove(scratch)
        replace(self, files={file.name: checksum(file) for file in sorted(folder.iterdir())}).write(folder)

    def vouches_for(self, file: Path) -> bool:
        """Says whether the file's checksum is the recorded one, or that of an unfinished erasure."""
        return checksum(file) in (self.files.get(file.name), self.rewriting.get(file.name))
