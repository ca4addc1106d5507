"""The machinery of a run: declared steps, their order and reuse, its identity, and cancelling it."""
