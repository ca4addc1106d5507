"""The study file, which holds every setting of an ingest."""

import os
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import tomli_w
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from expectations.settings import BoardExpectation
from tasks.study.reports import LevelWords, ReportSettings, SkillWords, Translation
from tasks.study.sections import (
    AttributeSettings,
    DesignSettings,
    GroupSettings,
    HierarchySettings,
    LevelSettings,
    LinkSettings,
    ModelSettings,
    PathwaySettings,
    StatisticsSettings,
)
from tasks.wording.catalogues import read_catalogue
from warehouse.errors import Refusal
from warehouse.readers.names import find, fold
from warehouse.readers.settings import ResponseSettings
from warehouse.rewording import ROOT
from warehouse.sittings import split


class Study(BaseModel):
    """All the settings.

    Any `Path` among them is an input file, which is relative to the study file and is part of the run's id.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    qmatrix: Path | None = None
    key: Path | None = None
    hierarchy: Path | None = None
    anchors: Path | None = None
    passages: Path | None = None
    calibration: Path | None = None

    responses: ResponseSettings = ResponseSettings()
    expectations: tuple[BoardExpectation, ...] = ()
    design: DesignSettings = DesignSettings()
    attributes: dict[str, AttributeSettings] = {}
    models: ModelSettings = ModelSettings()
    statistics: StatisticsSettings = StatisticsSettings()
    pathways: PathwaySettings = PathwaySettings()
    levels: LevelSettings = LevelSettings()
    ahm: HierarchySettings = HierarchySettings()
    reports: ReportSettings = ReportSettings()
    linking: LinkSettings = LinkSettings()
    groups: GroupSettings = GroupSettings()

    @model_validator(mode="after")
    def _reads_the_design(self) -> Self:
        """Adds a survey's design columns to the group columns, so that they are read too."""
        groups = self.responses.groups
        if more := [name for name in self.groups.design if find(groups, [name]) is None]:
            vars(self)["responses"] = self.responses.model_copy(update={"groups": (*groups, *more)})
        return self

    @classmethod
    def load(cls, file: Path | None = None, **files: Path | None) -> Self:
        """Reads the TOML file, if one is given. Files that are passed here replace those that it names."""
        try:
            written = tomllib.loads(file.read_text("utf-8-sig")) if file else {}
            study = cls.model_validate(written)
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise Refusal(f"{file} is not TOML in UTF-8: {error}.") from None
        except FileNotFoundError:
            raise Refusal(f"There is no study file at {file}.") from None
        except ValidationError as error:
            raise Refusal(_explain(file, error)) from None
        folder = file.parent if file else Path()
        settings = _with_paths(study.model_dump(), lambda _, path: (folder / path.expanduser()).absolute())
        for own in settings["reports"]["languages"].values():
            if catalogue := own.pop("catalogue"):
                own["phrases"] = read_catalogue(catalogue) | own["phrases"]
        return cls.model_validate(settings | {role: path.absolute() for role, path in files.items() if path})

    @model_validator(mode="after")
    def _translates_every_level(self) -> Self:
        for code, own in self.reports.languages.items():
            if code != ROOT and own.levels.of(count := self.levels.n_levels) != own.levels:
                raise ValueError(f"[reports.languages.{code}.levels] must word each of the {count} levels")
        return self

    @property
    def wording(self) -> ReportSettings:
        """The study file's names and descriptions, in every language. None of them changes a result."""
        skills = {
            key: SkillWords(name=a.name, description=a.description) for key, a in self.attributes.items()
        }
        levels = LevelWords(names=self.levels.names, descriptors=self.levels.descriptors)
        languages = self.reports.languages | {ROOT: Translation(attributes=skills, levels=levels)}
        return self.reports.model_copy(update={"languages": languages})

    @property
    def skill_names(self) -> dict[str, str]:
        """The board's name for each attribute that it names."""
        return {attribute: each.name for attribute, each in self.attributes.items() if each.name}

    @property
    def has_all_sittings(self) -> bool:
        return fold(self.responses.sitting or "") == "all"

    def for_exam(self, exam: str) -> Self:
        """The study of one sitting, if the file has several and the exam's name says which."""
        if not (self.has_all_sittings and (sitting := split(exam)[1])):
            return self
        return self.model_copy(update={"responses": self.responses.model_copy(update={"sitting": sitting})})

    def files(self) -> dict[str, Path]:
        """The input files, by the name of their setting."""
        found: dict[str, Path] = {}
        _with_paths(self.model_dump(), found.setdefault)
        return found

    def settings(self) -> dict[str, Any]:
        """The settings that an analysis reads, as JSON values.

        Each path is replaced by its setting's name, so that moving a file changes nothing.
        """
        portable = self.model_validate(_with_paths(self.model_dump(), lambda role, _: Path(role)))
        return portable.model_dump(mode="json", exclude={"reports"})

    def as_toml(self, folder: Path) -> str:
        """The text of a study file to be saved in that folder. Defaults are left out."""
        stated = self.model_dump(exclude_defaults=True, exclude_none=True)
        return tomli_w.dumps(
            _with_paths(stated, lambda _, path: Path(os.path.relpath(path, folder)).as_posix())
        )

    def unworded(self) -> dict[str, Any]:
        """The settings that bear on results. The levels' names are left out, but their number is kept."""
        settings = self.settings()
        levels = settings["levels"] | {"count": self.levels.n_levels, "names": [], "descriptors": []}
        standards = {key: each.standard_level for key, each in self.attributes.items() if each.standard_level}
        return settings | {"levels": levels, "attributes": standards}


def _with_paths(value: Any, change: Callable[[str, Path], Path | str], role: str = "") -> Any:
    if isinstance(value, Path):
        return change(role.lstrip("."), value)
    if isinstance(value, Mapping):
        return {key: _with_paths(each, change, f"{role}.{key}") for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_with_paths(each, change, f"{role}.{place}") for place, each in enumerate(value)]
    return value


def _explain(file: Path | None, error: ValidationError) -> str:
    unknown = ("extra_forbidden", "unexpected_keyword_argument")
    lines = [
        f"{file}, {'.'.join(map(str, each['loc']))}".removesuffix(", ")
        + ": "
        + (
            "there is no such setting"
            if each["type"] in unknown
            else each["msg"].removeprefix("Value error, ")
        )
        for each in error.errors()
    ]
    return "\n".join([*lines, "examples/study.toml describes every setting."])
