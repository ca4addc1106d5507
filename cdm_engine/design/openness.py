"""Whether the answers settled an attribute that the Q-matrix alone does not determine."""

import math

WIDEST, NARROWEST = 0.2, 0.05
PER_STUDENT = 10  # over the root of the students: five times the width if mastery were observed


def is_open(width: float, students: float) -> bool:
    """`width` is that of its profile-likelihood interval, which no sample narrows along a flat ridge."""
    return width > min(max(PER_STUDENT / math.sqrt(students), NARROWEST), WIDEST)
