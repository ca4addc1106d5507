"""Fits the models, links them to an earlier year's standard, and describes the fit that diagnoses."""
