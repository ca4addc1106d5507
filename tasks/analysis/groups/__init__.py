"""Results for the subgroups of a cohort."""
