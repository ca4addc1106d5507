"""What is derived from several stored runs: comparisons of years, growth, and differences between runs."""
