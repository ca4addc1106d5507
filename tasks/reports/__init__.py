"""Reports, rendered from the stored tables of a run or a comparison."""
