"""Writes many reports at once: for each student or each group of a stored run."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from stat import S_IFREG
from typing import Any

import polars as pl
from isal import isal_zlib
from stream_zip import ZIP_32, ZIP_64, stream_zip

from tasks.reports.contents.results import Results
from tasks.reports.contents.roster import group_value, roster, students
from tasks.reports.pages.classes import ClassPages, GroupValues
from tasks.reports.pages.students import StudentPages
from warehouse.destinations import filling
from warehouse.errors import Refusal

UNSAFE = re.compile(r"[^\w-]|^-|^(con|prn|aux|nul|com\d|lpt\d)$", re.IGNORECASE)
LONGEST_STEM = 50  # characters, of up to four bytes each


def write_student_bundles(
    results: Results, by: Sequence[str], within: Mapping[str, str], folder: Path
) -> int:
    """Writes a ZIP file for each group, with a page for each student. Gives the number of pages."""
    pages = StudentPages(results)

    def write(_: GroupValues, rows: pl.DataFrame, file: Path) -> int:
        write_zip(file, rows["student_id"], map(pages.page, students(rows)))
        return rows.height

    return _each_group(results, by, within, folder, ".zip", write)


def write_zip(file: Path, ids: pl.Series, pages: Iterable[str]) -> None:
    """Writes each student's page under their id. ISA-L deflates them in a third of zlib's time."""
    now, method = datetime.now(), ZIP_32 if len(ids) < 2**16 else ZIP_64  # the former holds 65,535 members
    members = zip(file_stems([(each,) for each in ids]), pages, strict=True)
    entries = ((f"{stem}.html", now, S_IFREG | 0o600, method, [page.encode()]) for stem, page in members)
    deflater: Callable[[], Any] = partial(isal_zlib.compressobj, 1, wbits=-isal_zlib.MAX_WBITS)
    with file.open("xb") as bundle:
        bundle.writelines(stream_zip(entries, get_compressobj=deflater, extended_timestamps=False))


def write_class_reports(results: Results, by: Sequence[str], within: Mapping[str, str], folder: Path) -> int:
    if not by:
        raise Refusal("Say which groups get a report each, as in --by school.")
    pages = ClassPages(results)

    def write(group: GroupValues, rows: pl.DataFrame, file: Path) -> int:
        file.write_text(pages.page({**within, **group}, list(students(rows))), "utf-8")
        return 1

    return _each_group(results, by, within, folder, ".html", write)


def _each_group(
    results: Results,
    by: Sequence[str],
    within: Mapping[str, str],
    folder: Path,
    suffix: str,
    write: Callable[[GroupValues, pl.DataFrame, Path], int],
) -> int:
    values = [group_value(results, column).alias(str(place)) for place, column in enumerate(by)]
    with filling(folder) as draft:
        rows = roster(results, groups=within)
        parts = dict(iter(rows.group_by(values, maintain_order=True))) if by else {("students",): rows}
        groups = [dict(zip(by, key, strict=False)) for key in parts]
        files = [draft / f"{stem}{suffix}" for stem in file_stems(list(parts))]
        return sum(map(write, groups, parts.values(), files))


def file_stems(keys: Sequence[tuple[str | None, ...]]) -> list[str]:
    """File names that are safe and distinct on any system. One that had to be changed ends in a digest."""
    wanted = ["-".join(part or "none" for part in key) for key in keys]
    uses = Counter(name.casefold() for name in wanted)
    stems = [UNSAFE.sub("_", name)[:LONGEST_STEM] for name in wanted]
    return [
        stem if stem == name and uses[name.casefold()] == 1 else f"{stem}~{_digest(key)}"
        for key, name, stem in zip(keys, wanted, stems, strict=True)
    ]


def _digest(key: object) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()[:12]
