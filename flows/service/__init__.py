"""Prefect servers: finding one, starting one, and serving the deployments on it."""
