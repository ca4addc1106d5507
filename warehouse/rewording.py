"""A run's words can change after its tables were stored. The views show those of its latest ingest."""

from collections.abc import Iterable, Mapping
from typing import Any

from warehouse.schema import literal
from warehouse.snapshot import RunEntry

ROOT = "root"  # in a run's wording, the language that the others fall back on, as in CLDR
Settings = Mapping[str, Any]


def words_in(settings: Settings) -> dict[str, Any]:
    """The names and descriptions under `[attributes]` and `[levels]`."""
    skills = {
        key: {field: own[field] for field in ("name", "description")}
        for key, own in settings["attributes"].items()
    }
    return {
        "attributes": skills,
        "levels": {field: settings["levels"][field] for field in ("names", "descriptors")},
    }


def _new_words(run: RunEntry, settings: Settings) -> dict[str, Any] | None:
    """The run's present words for attributes and levels, or None if they are those that it was made with."""
    if ROOT not in run.wording.get("languages", ()):
        return None
    words = words_in(run.wording["languages"][ROOT])
    return None if words == words_in(settings) else words


def reworded(sources: Mapping[str, str], runs: Iterable[tuple[RunEntry, Settings]]) -> dict[str, str]:
    """The SQL that each table is selected from, with any new words put into `attributes` and `levels`."""
    wordings = {run.run_id: words for run, settings in runs if (words := _new_words(run, settings))}

    def column(name: str, key: str, default: str, words: Mapping[str, Mapping[Any, str | None]]) -> str:
        cases = {run: _case(key, _literals(own), default) for run, own in words.items()}
        return f"{_case('run_id', cases, name)} as {name}"

    def skills(field: str) -> dict[str, dict[str, str | None]]:
        return {run: {key: own[field] for key, own in w["attributes"].items()} for run, w in wordings.items()}

    def levels(field: str) -> dict[str, dict[int, str]]:
        return {run: dict(enumerate(each["levels"][field], 1)) for run, each in wordings.items()}

    changes = {
        "attributes": (
            column("name", "attribute", "attribute", skills("name")),
            column("description", "attribute", "null::varchar", skills("description")),
        ),
        "levels": (
            column("name", "level", "'Level ' || level", levels("names")),
            column("descriptor", "level", "null::varchar", levels("descriptors")),
        ),
    }
    return {
        table: f"(select * replace ({', '.join(changes[table])}) from {source})"
        if wordings and table in changes
        else source
        for table, source in sources.items()
    }


def _literals(words: Mapping[Any, str | None]) -> dict[Any, str]:
    return {key: literal(text) for key, text in words.items() if text}


def _case(column: str, results: Mapping[Any, str], default: str) -> str:
    branches = "".join(f" when {literal(value)} then {result}" for value, result in results.items())
    return f"case {column}{branches} else {default} end" if results else default


def with_wording(run: RunEntry, settings: Settings) -> dict[str, Any]:
    """The settings that a run was made with, and its present words. A catalogue's phrases are left out."""
    languages = run.wording.get("languages", {})
    shown = {code: own | {"phrases": None} for code, own in languages.items() if code != ROOT}
    now = {**settings, "reports": run.wording | ({"languages": shown} if languages else {})}
    if words := _new_words(run, settings):
        standards = {key: own["standard_level"] for key, own in settings["attributes"].items()}
        now["attributes"] = {
            key: own | {"standard_level": standards.get(key)} for key, own in words["attributes"].items()
        }
        now["levels"] = settings["levels"] | words["levels"]
    return now
