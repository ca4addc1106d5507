"""Whether a stored folder is as its manifest says. A file is called damaged only if its checksum shows it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from warehouse.errors import Damage, Refusal
from warehouse.manifests import MANIFEST, Manifest

ADVICE = "Restore what is damaged from a backup. `cogpath verify` checks every stored file."


def damaged_files(*folders: Path) -> dict[Path, str]:
    """Finds each file that is missing, changed or not in its manifest, with a line that says which."""
    return {file: f"{file} {problem}." for folder in folders for file, problem in _problems(folder)}


def refuse_damage(lines: Iterable[str]) -> None:
    if lines := list(lines):
        raise Damage("\n".join([*lines, ADVICE])) from None


def require_whole(*folders: Path) -> None:
    refuse_damage(damaged_files(*folders).values())


@contextmanager
def naming_damage(*folders: Path) -> Iterator[None]:
    """If the block fails and these folders are damaged, reports the damage in place of that error."""
    try:
        yield
    except Refusal:
        raise
    except Exception:
        require_whole(*folders)
        raise


def _problems(folder: Path) -> Iterator[tuple[Path, str]]:
    try:
        manifest = Manifest.read(folder)
    except Damage:
        yield folder / MANIFEST, "is missing or damaged"
        return
    present = {file.name for file in folder.glob("[!.]*")} - {MANIFEST}
    for name in sorted(present | manifest.files.keys()):
        if name not in present:
            yield folder / name, "is missing"
        elif name not in manifest.files:
            yield folder / name, "is not in the manifest"
        elif not manifest.vouches_for(folder / name):
            yield folder / name, "has changed"
