"""Fits the models, selects one, and diagnoses the students with it."""
