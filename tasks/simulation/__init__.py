"""Simulated exams, as the files that an ingest takes."""
