"""A file system for DuckDB that can only read. DuckDB's own `allowed_paths` may be written too."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from fsspec import AbstractFileSystem

PROTOCOL = "readonly://"
REFUSAL = "Files are read-only here."


class ReadOnlyFiles(AbstractFileSystem):  # type: ignore[misc]
    """`readonly:///data/file.csv` is /data/file.csv."""

    protocol = "readonly"
    root_marker = "/"

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        file = Path(self._strip_protocol(path))
        kind = "directory" if file.is_dir() else "file"
        return {"name": str(file), "size": file.stat().st_size, "type": kind}

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        names = [str(each) for each in Path(self._strip_protocol(path)).iterdir() if each.exists()]
        return list(map(self.info, names)) if detail else names

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(Path(self._strip_protocol(path)).stat().st_mtime, UTC)

    def _open(self, path: str, mode: str = "rb", **_: Any) -> BinaryIO:
        return Path(path).open("rb") if mode == "rb" else self._refuse()

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise PermissionError(REFUSAL)

    mkdir = makedirs = mv = rm = _refuse
