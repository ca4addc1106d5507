"""Which rows are students, which column is the id, and which are items."""
