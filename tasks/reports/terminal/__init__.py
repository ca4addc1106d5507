"""What the commands print. It is in English, from the `terminal` tables of the catalogue."""
