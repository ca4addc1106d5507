"""Links each cohort with earlier ones, through declared anchors."""
