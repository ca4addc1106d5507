# The deployments of `cogpath serve`, for a Prefect server and a work pool that you run yourself.
# cogpath must be installed where the worker runs, with its `dask` extra for a cluster: no code is pulled.
#
#     export COGPATH_WAREHOUSE=/srv/cogpath/warehouse COGPATH_INBOX=/srv/cogpath/inbox
#     prefect work-pool create cogpath --type process
#     prefect deploy --all --no-prompt --prefect-file deploy/prefect.yaml
#     prefect worker start --pool cogpath --limit 4
#
# Both folders must be full paths: a run refuses any other. Keep the --limit, or a worker that was down starts
# every overdue look at the inbox at once, before the first of them can delete the rest.

name: cogpath
pull: []

definitions:
  work_pool: &work_pool
    name: cogpath
    job_variables:
      env:
        DO_NOT_TRACK: "1"
        PREFECT_CLIENT_MAX_RETRIES: "8"  # a run outlasts an outage of the server of about eight minutes
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
        PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"

deployments:
  - name: one-year
    entrypoint: flows.ingest.ingest_year
    work_pool: *work_pool
    parameters:
      warehouse: "{{ $COGPATH_WAREHOUSE }}"

  - name: many-years
    entrypoint: flows.backfill.backfill_years
    work_pool: *work_pool
    parameters:
      warehouse: "{{ $COGPATH_WAREHOUSE }}"

  - name: scheduled
    entrypoint: flows.inbox.empty_inbox
    work_pool: *work_pool
    parameters:
      warehouse: "{{ $COGPATH_WAREHOUSE }}"
      inbox: "{{ $COGPATH_INBOX }}"
    schedules:
      - interval: 300

  - name: held-run
    entrypoint: flows.signoff.approve_run
    work_pool: *work_pool
    parameters:
      warehouse: "{{ $COGPATH_WAREHOUSE }}"

  - name: held-run
    entrypoint: flows.signoff.discard_run
    work_pool: *work_pool
    parameters:
      warehouse: "{{ $COGPATH_WAREHOUSE }}"

  - name: published-year
    entrypoint: flows.signoff.roll_back_year
    work_pool: *work_pool
    parameters:
      warehouse: "{{ $COGPATH_WAREHOUSE }}"
