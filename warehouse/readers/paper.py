"""What reading and scoring both know of an exam. No Q-matrix is among it."""

from dataclasses import dataclass
from functools import cached_property

from warehouse.readers.keys import Key
from warehouse.readers.marks import Marker
from warehouse.readers.settings import ResponseSettings


@dataclass(frozen=True)
class Paper:
    items: tuple[str, ...]
    key: Key
    settings: ResponseSettings
    annulled: frozenset[str] = frozenset()  # their answers are kept, but neither checked nor counted

    @property
    def counted(self) -> list[str]:
        return [item for item in self.items if item not in self.annulled]

    @cached_property
    def marker(self) -> Marker:
        return Marker(self.items, self.key, self.settings)
