"""Answers, their categories and steps, the Q-matrix, knowledge states and the survey design."""
