"""The catalogues of sentences in each language, and the findings that they word."""
