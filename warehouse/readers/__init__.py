"""Readers of exam files. Every cell is read as text, because type inference corrupts ids and scores."""
