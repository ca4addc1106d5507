"""The small tables: keys, Q-matrices and hierarchies."""
