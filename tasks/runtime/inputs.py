"""Gives a function the arguments that it declares, from a draft or from a stored run."""

from collections.abc import Callable, Mapping
from itertools import count, takewhile
from operator import attrgetter
from threading import Lock
from typing import Any, TypeVar

from tasks.runtime.steps import EACH, Artifact, Every, Given, Scan, Setting, Source, origins, parameters
from tasks.study import Study
from warehouse.folders import Folder, Scratch
from warehouse.schema import Table

T = TypeVar("T")


class Inputs:
    """Resolves sources to values. A source that is a function is called once, however many steps need it."""

    def __init__(self, folder: Folder | Scratch, study: Study, given: Mapping[Given, Any]) -> None:
        self.folder, self.study, self.given = folder, study, given
        self._derived: dict[Source, Any] = {}
        self._turns: dict[Source, Lock] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Inputs, (self.folder, self.study, self.given)

    def has(self, source: Source) -> bool:
        if isinstance(source, Table):
            return self.folder.has(source)
        if isinstance(source, Artifact):
            return self.folder.has_attachment(source.file())
        if isinstance(source, Every | Scan):
            return all(map(self.has, origins(source)))
        if isinstance(source, Setting | Given):
            return True
        return all(each.is_optional or self.has(each.source) for each in parameters(source))

    def read(self, source: Source) -> Any:
        if isinstance(source, Table):
            return self.folder.read(source)
        if isinstance(source, Scan):
            return self.folder.scan(source.table)
        if isinstance(source, Artifact):
            return source.decode(self.folder.attachment(source.file()))
        if isinstance(source, Every):
            files = takewhile(self.folder.has_attachment, map(source.artifact.file, count()))
            return [source.artifact.decode(self.folder.attachment(file)) for file in files]
        if isinstance(source, Setting):
            return attrgetter(source.path)(self.study) if source.path else self.study
        return self.given[source] if isinstance(source, Given) else self.derive(source)

    def derive(self, function: Callable[..., T]) -> T:
        with self._turns.setdefault(function, Lock()):
            if function not in self._derived:
                self._derived[function] = self.call(function)
        value: T = self._derived[function]
        return value

    def call(self, function: Callable[..., T], each: object = None) -> T:
        return function(
            **{
                name: each if source == EACH else self.read(source)
                for name, source, is_optional in parameters(function)
                if not is_optional or self.has(source)
            }
        )
