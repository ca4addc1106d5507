"""Following the same students over stored runs. See docs/growth.md."""
