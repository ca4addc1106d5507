"""The machinery of a run: declared steps, their order and caching, and cancellation. It knows no subject."""
