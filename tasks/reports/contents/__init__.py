"""What the reports say: a run's stored rows, selected, counted and worded."""
