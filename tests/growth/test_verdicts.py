"""A student's verdict on growth agrees with what each sitting told them."""

import numpy as np
import pytest

from tasks.products.growth.students import verdicts_of
from warehouse.schema.growth import VERDICTS


@pytest.mark.parametrize(
    ("gained", "lost", "held", "before", "after", "expected"),
    [
        (0.9, 0.0, 0.95, -1, 1, "gained"),
        (0.9, 0.0, 0.95, 1, 1, "held"),  # the earlier report said that it was mastered
        (0.9, 0.0, 0.95, -1, -1, "unclear"),  # the later one says that it is not
        (0.5, 0.0, 0.99, 0, 1, "held"),
        (0.3, 0.1, 0.6, 0, 1, "held"),
        (0.3, 0.1, 0.6, 0, 0, "unclear"),
        (0.0, 0.4, 0.1, 0, 0, "lacking"),
        (0.0, 0.05, 0.1, 0, 0, "not_yet"),
    ],
)
def test_a_verdict_says_what_is_known_now(gained, lost, held, before, after, expected):
    found = verdicts_of(np.array([[gained], [lost], [held]]), np.array([before]), np.array([after]))
    assert VERDICTS[found.item()] == expected
