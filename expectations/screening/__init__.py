"""Looking for parts of a cohort that were misread.

docs/methods.md#screening gives the methods and error rates.
"""
