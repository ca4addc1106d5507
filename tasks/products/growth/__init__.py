"""Following the same students over stored runs. See docs/methods.md#growth."""
