"""The files that hold one year's responses, in a folder or in an archive."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any, BinaryIO

import pyarrow as pa

from warehouse.errors import Refusal

TABLES = {".csv", ".tsv", ".tab", ".txt", ".dat", ".prn", ".asc", ".sdf"}
PAGES = {".html", ".htm"}
WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
PARQUET = {".parquet", ".pq"}
DATASETS = {".sav": "sav", ".zsav": "sav", ".dta": "dta", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
READABLE = {*TABLES, *PAGES, *WORKBOOKS, *PARQUET, *DATASETS, *COMPRESSED, ".zip"}
CLUTTER = {"thumbs.db", "desktop.ini", "_success", "__macosx"}
NOTES = {".md", ".pdf", ".doc", ".docx", ".toml"}
MAX_UNPACKED_BYTES = 10**9  # it is held in memory, so that no copy of the students is left on a disk


@dataclass(frozen=True)
class Source:
    """A file on disk, or one unpacked from it."""

    path: Path
    suffix: str
    part: str = ""  # follows the name of the archive
    content: bytes | None = None

    @property
    def name(self) -> str:
        return self.path.name + self.part

    def stream(self) -> Any:
        return pa.OSFile(str(self.path)) if self.content is None else pa.BufferReader(self.content)

    def open(self) -> BinaryIO:
        return self.path.open("rb") if self.content is None else io.BytesIO(self.content)

    def text(self, encoding: str, newline: str | None = None) -> io.TextIOWrapper:
        return io.TextIOWrapper(self.open(), encoding, newline=newline)

    def read(self) -> bytes:
        """Libraries get these bytes, since one that opens the file itself calls a storage fault damage."""
        return self.path.read_bytes() if self.content is None else self.content


def response_files(path: Path, skipped: Collection[Path] = ()) -> list[Path]:
    """Gives the file itself, or all under a folder but the study's other files, which are `skipped`."""
    if not path.is_dir():
        return [path]
    files = [path / name for name in _readable(_inside(path), f"The folder {path}")]
    others = {file.resolve() for file in skipped}
    return [file for file in files if file.resolve() not in others]


def passed_over(path: Path) -> list[str]:
    """Names the hidden files and notes in a folder and its archives, so that none is skipped in silence."""
    names = _inside(path) if path.is_dir() else []
    for file in (file for file in response_files(path) if file.suffix.lower() == ".zip"):
        with zipfile.ZipFile(file) as archive:
            names += [f"{file.name}/{each.filename}" for each in archive.infolist() if not each.is_dir()]
    return [name for name in names if _is_clutter(PurePath(name))]


def _inside(folder: Path) -> list[str]:
    files = (Path(root, name) for root, _, names in os.walk(folder, followlinks=True) for name in names)
    return [file.relative_to(folder).as_posix() for file in sorted(files)]


def unpack(path: Path, limit: int) -> Iterator[Source]:
    """Gives the file itself, or each file that it holds."""
    source, limit = Source(path, path.suffix.lower()), min(limit, MAX_UNPACKED_BYTES)
    for each in _members(source, limit) if source.suffix == ".zip" else [source]:
        yield _decompressed(each, limit) if each.suffix in COMPRESSED else each


def _members(source: Source, limit: int) -> Iterator[Source]:
    with zipfile.ZipFile(io.BytesIO(source.read())) as archive:
        members = {member.filename: member for member in archive.infolist() if not member.is_dir()}
        names = _readable(sorted(members), source.name, READABLE - {".zip"})
        uses = Counter(archive.namelist())
        if repeated := [name for name in names if uses[name] > 1]:
            raise Refusal(
                f"{source.name} holds more than one file named {repeated[0]}. Rename or remove one."
            )
        _check_unpacked(source, sum(members[name].file_size for name in names), limit)
        if any(members[name].flag_bits & 1 for name in names):
            raise Refusal(f"{source.name} is locked with a password. Unpack it first.")
        for name in names:
            yield Source(source.path, PurePath(name).suffix.lower(), f"/{name}", archive.read(name))


def _decompressed(source: Source, limit: int) -> Source:
    with source.open() as packed, COMPRESSED[source.suffix](packed) as file:
        _check_unpacked(source, file.seek(limit + 1), limit)
        file.seek(0)
        suffix = PurePath(source.name).with_suffix("").suffix.lower()
        return replace(source, suffix=suffix, content=file.read())


def _check_unpacked(source: Source, size: int, limit: int) -> None:
    if size > limit:
        raise Refusal(
            f"{source.name} unpacks to more than the limit of {limit / 1e6:,.0f} MB. Unpack it first."
        )


def _readable(names: list[str], holder: str, suffixes: set[str] = READABLE) -> list[str]:
    kept = [name for name in names if not _is_clutter(PurePath(name))]
    if unknown := [name for name in kept if PurePath(name).suffix.lower() not in suffixes]:
        raise Refusal(
            f"{holder} holds {unknown[0]}, which is not a kind of file that cogpath reads. Move it out."
        )
    if not kept:
        raise Refusal(f"{holder} has no response files.")
    return kept


def _is_clutter(file: PurePath) -> bool:
    parts = (part for part in file.parts if part != "..")
    is_hidden = any(part.startswith((".", "~$")) or part.lower() in CLUTTER for part in parts)
    return is_hidden or file.suffix.lower() in NOTES
