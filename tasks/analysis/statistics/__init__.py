"""The steps that test and describe the fitted models. See docs/statistics.md."""
