"""Prefect servers: finding one, starting one, and watching over its runs."""
