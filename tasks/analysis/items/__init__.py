"""Item review: who chose what, and what that says of each item."""
