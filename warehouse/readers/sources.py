"""The files that hold one year's responses."""

from pathlib import Path

from warehouse.errors import Refusal

TABLES = {".csv", ".tsv", ".tab", ".txt", ".dat", ".prn", ".asc", ".sdf"}
WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
PARQUET = {".parquet", ".pq"}
SPSS = {".sav", ".zsav"}
CLUTTER = {"thumbs.db", "desktop.ini", "_success", "__macosx"}
NOTES = {".md", ".pdf", ".doc", ".docx", ".toml"}


def response_files(path: Path) -> list[Path]:
    """The file itself, or all under a folder. No file that may hold students is passed over in silence."""
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.rglob("*") if file.is_file() and not _is_clutter(file, path))
    if unknown := [file for file in files if file.suffix.lower() not in TABLES | WORKBOOKS | PARQUET | SPSS]:
        raise Refusal(f"{unknown[0]} is not a kind of file that cogpath reads. Move it out of the folder.")
    if not files:
        raise Refusal(f"The folder {path} has no response files.")
    return files


def _is_clutter(file: Path, folder: Path) -> bool:
    parts = file.relative_to(folder).parts
    return file.suffix.lower() in NOTES or any(
        p.startswith((".", "~$")) or p.lower() in CLUTTER for p in parts
    )
