"""The end of a run: checking its results, storing it, and announcing it."""
