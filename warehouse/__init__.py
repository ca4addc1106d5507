"""File readers, the schema, runs, publishing and SQL views."""
