"""What happens to a run before and after its release: differences, late scripts and re-marks."""
