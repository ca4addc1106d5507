"""One module per command, or per small group of them. Each imports what is slow only when it runs."""
