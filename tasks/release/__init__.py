"""The end of a run: checking, storing and announcing it, and later amending or exporting it."""

REPORT_PAGE = "/cogpath/report"  # on a server that cogpath starts; its data has the same path in the API
SIGN_OFF = "sign-off"  # the key of the artifact that lists what awaits approval
APPROVE, DISCARD, ROLL_BACK = "approve/held-run", "discard/held-run", "rollback/published-year"  # deployments
