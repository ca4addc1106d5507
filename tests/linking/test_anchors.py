"""Whose declaration links two years."""

import pytest

from tasks.analysis.models.linked_runs import ItemLabels, shared_anchors


def paper(year, names, questions):
    return ItemLabels(year, {name: name for name in names}, questions)


def anchors(names):
    return [{None: name} for name in names]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (paper(1, "abc", []), paper(2, "abc", []), {}),
        (paper(1, "abc", []), paper(2, "abc", anchors("a")), {"a": "a"}),
        (paper(1, "abc", anchors("b")), paper(2, "abc", anchors("a")), {"a": "a"}),
        (paper(1, "abc", []), paper(2, "abc", [{1: "c", 2: "a"}]), {"a": "c"}),
        (paper(1, "abc", []), paper(2, "abc", [{None: "a", 1: None}]), {}),
        (paper(1, "abc", []), paper(3, "abc", [{2: "a", 3: "a"}]), {}),
    ],
)
def test_the_later_year_says_what_is_the_same(before, after, expected):
    assert shared_anchors(before, after) == expected


@pytest.mark.parametrize("declared", ["a", "abc"])
def test_last_years_declaration_does_not_link_a_new_paper_with_the_same_labels(declared):
    assert shared_anchors(paper(1, "abc", anchors(declared)), paper(2, "abc", [])) == {}


def test_the_earlier_years_declaration_counts_where_it_cannot_be_a_reused_label():
    assert shared_anchors(paper(1, "abc", anchors("a")), paper(2, "axy", [])) == {"a": "a"}
    assert shared_anchors(paper(1, "abc", [{1: "a", 2: "b"}]), paper(2, "abc", [])) == {"b": "a"}
