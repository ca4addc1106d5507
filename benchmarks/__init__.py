"""Timings and simulation studies: `python -m benchmarks [NAME ...]`.

docs/methods.md#speed has the figures.
"""
