"""Whose declaration links two years."""

from dataclasses import dataclass

import pytest

from tasks.linking.cohorts import Cohort, shared_anchors


@dataclass
class Paper:
    year: int
    names: str
    questions: list

    item = Cohort.item

    @property
    def items(self):
        return {name: name for name in self.names}


def anchors(names):
    return [{None: name} for name in names]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (Paper(1, "abc", []), Paper(2, "abc", []), {}),
        (Paper(1, "abc", []), Paper(2, "abc", anchors("a")), {"a": "a"}),
        (Paper(1, "abc", anchors("b")), Paper(2, "abc", anchors("a")), {"a": "a"}),
        (Paper(1, "abc", []), Paper(2, "abc", [{1: "c", 2: "a"}]), {"a": "c"}),
        (Paper(1, "abc", []), Paper(2, "abc", [{None: "a", 1: None}]), {}),
        (Paper(1, "abc", []), Paper(3, "abc", [{2: "a", 3: "a"}]), {}),
    ],
)
def test_the_later_year_says_what_is_the_same(before, after, expected):
    assert shared_anchors(before, after) == expected


@pytest.mark.parametrize("declared", ["a", "abc"])
def test_last_years_declaration_does_not_link_a_new_paper_with_the_same_labels(declared):
    assert shared_anchors(Paper(1, "abc", anchors(declared)), Paper(2, "abc", [])) == {}


def test_the_earlier_years_declaration_counts_where_it_cannot_be_a_reused_label():
    assert shared_anchors(Paper(1, "abc", anchors("a")), Paper(2, "axy", [])) == {"a": "a"}
    assert shared_anchors(Paper(1, "abc", [{1: "a", 2: "b"}]), Paper(2, "abc", [])) == {"b": "a"}
