"""The work on a run, from its study file to its release. Importing it switches all telemetry off."""

import os

os.environ.update(
    DO_NOT_TRACK="1",
    GX_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false",
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS="false",
)
if threads := os.environ.get("COGPATH_THREADS"):  # these libraries size their pools as they are imported
    os.environ.update(POLARS_MAX_THREADS=threads, OPENBLAS_NUM_THREADS=threads, OMP_NUM_THREADS=threads)
