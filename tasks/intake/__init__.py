"""Reads and checks all that a run is given: the responses, Q-matrix, hierarchy, anchors and passages."""
