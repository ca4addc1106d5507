"""Reads and checks all that a run is given: the responses, the Q-matrix, the hierarchy and the anchors."""
