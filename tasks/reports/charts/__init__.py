"""Charts, drawn by matplotlib as SVG. Each label has a place of its own, so none can overlap."""
