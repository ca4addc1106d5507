"""Whether the answers settled an attribute that the Q-matrix alone does not determine."""

SETTLED = 0.15  # the widest interval for its mastery; along a flat ridge, no sample narrows it so far


def is_open(low: float, high: float) -> bool:
    return high - low > SETTLED
