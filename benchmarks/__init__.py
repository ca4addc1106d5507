"""Timings and simulation studies: `python -m benchmarks [NAME ...]`. docs/speed.md has the figures."""
