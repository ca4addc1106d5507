"""Charts, written as SVG. Each label has a place of its own, so none can overlap."""
