from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest

from tasks.intake.contents import GATE
from tasks.intake.gate import FILES_READ
from tasks.runtime.run import Run
from tests.intake import papers
from warehouse.errors import Refusal
from warehouse.schema.inputs import ITEM_MARKS, ITEMS, PATTERNS, STUDENTS
from warehouse.schema.runs import FINDINGS


@dataclass(frozen=True)
class Load:
    run: Run

    @property
    def answers(self):
        joined = self.run.folder.read(STUDENTS).join(self.run.folder.read(PATTERNS), on="pattern")
        return dict(joined.select("student_id", "answers").sort("student_id").rows())

    @property
    def marks(self):
        """By student: each item's mark, or None."""
        read = self.run.folder.read
        legend = {
            (item, symbol): mark
            for item, symbol, mark in read(ITEM_MARKS).select("item", "symbol", "mark").rows()
        }
        return {
            student: [legend.get(cell) for cell in zip(self.tops, symbols, strict=True)]
            for student, symbols in self.answers.items()
        }

    @cached_property
    def tops(self):
        return dict(self.run.folder.read(ITEMS).select("item", "max_score").rows())

    @property
    def faults(self):
        return "\n".join(map(str, self.run.work.inputs.read(FILES_READ).faults))

    def said(self, severity):
        return "\n".join(self.run.folder.read(FINDINGS).filter(severity=severity)["message"])


@pytest.fixture
def save(tmp_path):
    """Writes rows, text or bytes to a file. A path is passed on."""

    def write(name, content):
        if isinstance(content, Path):
            return content
        text = papers.as_text(content) if isinstance(content, list) else content
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


@pytest.fixture
def read(staged, save):
    """Stages the responses. The settings are those of `[responses]`, and `qmatrix=False` gives none."""

    def stage(responses, qmatrix=None, key=None, expectations=(), **settings):
        files = {} if qmatrix is False else {"qmatrix": save("qmatrix.csv", qmatrix or papers.qmatrix_rows())}
        files["key"] = key and save("key.csv", key)
        return Load(
            staged(save("responses.csv", responses), **files, responses=settings, expectations=expectations)
        )

    return stage


@pytest.fixture
def passed(read):
    """Like `read`, and through the gate."""

    def validate(*files, **settings):
        load = read(*files, **settings)
        load.run.work.in_turn(GATE)
        load.run.work.write_findings()
        return load

    return validate


@pytest.fixture
def refused(passed):
    """All that the user is told of a load that must be refused."""

    def explain(*files, **settings):
        with pytest.raises(Refusal) as caught:
            passed(*files, **settings)
        return f"{caught.value.details}\n{caught.value}"

    return explain
