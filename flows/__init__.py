"""Prefect flows, and the command line that starts them."""

import tasks  # noqa: F401  (switches telemetry off before anything here imports Prefect)
