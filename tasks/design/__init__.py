"""The Q-matrix as agreed, and what it can determine."""
