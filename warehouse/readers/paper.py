"""What reading and scoring both know of an exam. No Q-matrix is among it."""

from dataclasses import dataclass
from functools import cached_property

from warehouse.readers.answers import ItemAnswers
from warehouse.readers.keys import EVERYONE, Key
from warehouse.readers.marker import Marker
from warehouse.readers.marks import BESIDE, NO_ANSWERS, Meaning, file_mark
from warehouse.readers.settings import ResponseSettings


@dataclass(frozen=True)
class Paper:
    items: tuple[str, ...]
    key: Key
    settings: ResponseSettings
    annulled: frozenset[str] = frozenset()  # their answers are kept, but neither checked nor counted
    is_inferred: bool = False  # nothing named the items, so they were told by their columns

    @property
    def counted(self) -> list[str]:
        return [item for item in self.items if item not in self.annulled]

    @cached_property
    def marker(self) -> Marker:
        return Marker(self.items, self.key, self.settings)

    def by_code(self, item: str, given: ItemAnswers, booklet: str = EVERYONE) -> list[Meaning]:
        return [*map(Meaning, NO_ANSWERS), *(self.marker.meaning(booklet, item, t) for t in given.texts)]

    def stated_top(self, item: str, given: ItemAnswers) -> float | None:
        """By the study file, the key, or cells such as `1 / 2`."""
        texts = (text for text in given.given() if item not in self.marker.keyed or BESIDE in text)
        return self.marker.tops.get(item) or max((file_mark(text)[1] or 0 for text in texts), default=None)
