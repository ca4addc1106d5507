"""Cognitive diagnosis on arrays."""
