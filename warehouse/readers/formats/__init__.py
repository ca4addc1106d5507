"""From bytes to grids of text."""
