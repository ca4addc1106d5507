"""The Bayesian diagnostic fit, and what is read from it. See docs/diagnosis.md."""
