"""Looking for parts of a cohort that were misread. docs/screening.md gives the methods and error rates."""
