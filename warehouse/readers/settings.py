"""The study file's `[responses]` section, and the largest inputs that cogpath takes."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, field_validator, model_validator

from warehouse.schema.inputs import SCRIPTS, STUDENTS

# Set by judgement, to refuse what is too large before it exhausts the memory.
# docs/reference.md#limits lists them.
MAX_FILE_BYTES = 4 * 10**9
MAX_TABLE_BYTES = 50 * 10**6  # of a Q-matrix, a key or another table that is read whole
MAX_COLUMNS = 20_000
MAX_STUDENTS = 50_000_000
MAX_ITEMS = 5_000
MAX_ATTRIBUTES = 60
MAX_ANSWERS = 4 * 10**9  # students times items
MAX_PIVOTED_ANSWERS = 4 * 10**8  # the same, in one file that has a row per answer

Unanswered = Literal["omitted", "not_reached", "double_marked"]
Judgement = Literal[
    "single_marks",
    "key_in_step",
    "scores_above_chance",
    "keys_chosen",
    "marks_agree",
    "new_cohort",
    "not_students",
    "keys_unbeaten",
    "parts_above_chance",
    "parts_agree",
    "pages_complete",
    "zero_scores",
]
PerItem = PositiveFloat | dict[str, PositiveFloat]


class FileFormat(BaseModel, extra="forbid", frozen=True, coerce_numbers_to_str=True):
    """How a file becomes rows and columns."""

    is_typed: ClassVar[bool] = False  # by hand, so that a gap is an empty cell, and not a fault of an export

    encoding: str | None = None
    delimiter: Annotated[str, Field(pattern=r"^[\t ,;|:~#]$")] | None = None
    sheet: str | None = None
    fixed_width: dict[str, tuple[int, int]] = {}  # first and last character of each field, from 1
    skip_rows: Annotated[int, Field(ge=0)] = 0  # titles above fixed-width rows

    @field_validator("encoding", "tables_encoding", check_fields=False)
    @classmethod
    def _is_known(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "ascii")
        except LookupError:
            raise ValueError(f"{encoding} is not an encoding. Try utf-8, gb18030 or cp1252") from None
        return encoding

    @field_validator("fixed_width")
    @classmethod
    def _are_spans(cls, fields: dict[str, tuple[int, int]]) -> dict[str, tuple[int, int]]:
        if not all(1 <= first <= last <= 100_000 for first, last in fields.values()):
            raise ValueError("each field is [first, last], counting characters from 1")
        return fields


class Elective(BaseModel, extra="forbid", frozen=True, coerce_numbers_to_str=True):
    """Questions to choose among. Each is an item, or the list of its parts."""

    items: tuple[str | tuple[str, ...], ...]
    choose: PositiveInt = 1

    @model_validator(mode="before")
    @classmethod
    def _may_be_a_list(cls, given: object) -> object:
        return {"items": given} if isinstance(given, list | tuple) else given

    @model_validator(mode="after")
    def _leaves_a_choice(self) -> Self:
        if self.choose >= len(self.items):
            raise ValueError("list more questions than are to be chosen")
        return self


class ResponseSettings(FileFormat, frozen=True):
    """Which column is which, and how answers are scored. examples/study.toml describes each setting."""

    tables_encoding: str | None = None  # of the Q-matrix and the key

    id: str | tuple[str, ...] | None = None
    weight: str | None = None
    decimal: Literal[".", ","] | None = None
    groups: tuple[str, ...] = ()
    booklet: str | None = None
    item_column: str | None = None  # one row per answer
    answer_column: str | None = None  # the answer in such a row, or else a string of all answers
    mark_column: str | None = None  # beside the answer, in such a row
    not_students: tuple[str, ...] | None = None  # ids of rows of keys and summaries; empty if there are none
    key_row: str | None = None  # the id of the row that holds the key

    sitting_column: str | None = None
    sitting: str | None = None  # first, last, best, all, or one sitting's label
    sitting_order: tuple[str, ...] = ()

    blank: Literal["auto", "wrong", "missing"] = "auto"
    trailing_blanks: Literal["blank", "not_reached"] | None = None
    electives: tuple[Elective, ...] = ()
    lost_pages: tuple[Annotated[tuple[str, ...], Field(min_length=1)], ...] = ()
    zero_scores: Literal["kept", "absent"] = "kept"
    omitted: tuple[str, ...] = ()
    not_reached: tuple[str, ...] = ()
    double_marked: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()  # not administered, or lost
    digits_are_marks: tuple[str, ...] = ()  # items on which none of those codes is a single digit
    count_as_wrong: tuple[Unanswered, ...] = ("omitted", "double_marked")

    items: tuple[str, ...] = ()  # besides those of the Q-matrix and the key; * is any text
    options: tuple[str, ...] = ()
    ordered: tuple[str, ...] | None = None  # items whose options must be given in the key's order
    case_sensitive: tuple[str, ...] = ()  # items whose answers must be in the key's letter case
    annulled: tuple[str, ...] = ()
    marks_from: Literal["key", "file"] | None = None  # where there are both, and they disagree
    correct_from: PerItem = {}
    max_score: PerItem = {}
    min_score: Annotated[float, Field(le=0)] | None = None

    accept: tuple[Judgement, ...] = ()

    @property
    def ids(self) -> tuple[str, ...]:
        return (self.id,) if isinstance(self.id, str) else self.id or ()

    @property
    def codes(self) -> list[str]:
        """Every code that stands for no answer."""
        return [*self.omitted, *self.not_reached, *self.missing, *self.double_marked]

    @field_validator("groups")
    @classmethod
    def _are_free_names(cls, groups: tuple[str, ...]) -> tuple[str, ...]:
        names = [*{column.name for column in STUDENTS.all_columns + SCRIPTS.columns}, *map(str.lower, groups)]
        if taken := [name for name in groups if names.count(name.lower()) > 1]:
            raise ValueError(f"{taken[0]} cannot be a group: cogpath stores a column of that name. Rename it")
        return groups

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.sitting is None) != (self.sitting_column is None):
            raise ValueError("`sitting_column` and `sitting` (first, last, best, all or a label) go together")
        if self.mark_column and not self.answer_column:
            raise ValueError(
                "`mark_column` goes beside `answer_column`. A column of marks alone is the latter"
            )
        if repeated := [code for code in self.codes if self.codes.count(code) > 1]:
            raise ValueError(f"the code {repeated[0]!r} is given more than one meaning")
        return self


# The settings that describe one file. The others say what an answer is worth, and hold for the whole exam.
LAYOUT = {
    *FileFormat.model_fields,
    *("id", "weight", "decimal", "groups", "item_column", "answer_column", "mark_column"),
    *("not_students", "key_row", "sitting_column", "sitting", "sitting_order"),
}
