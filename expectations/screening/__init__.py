"""Looking for parts of a cohort that were misread. docs/validation.md gives each method and its error rates."""
