"""The E-step in C, how rows are laid out for it, and the threads that run it."""
