"""Great Expectations suites for inputs and for results."""
