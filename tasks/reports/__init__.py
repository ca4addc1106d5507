"""Everything that is written for a person. Reports read stored results, and estimate nothing.

The sizes and the limits on rows in this package were chosen by eye, to fit a page. None changes a result.
"""
