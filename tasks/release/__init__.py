"""The end of a run: checking, storing and announcing it, and later amending or exporting it."""

REPORT_PAGE = "/cogpath/report"  # on a server that cogpath starts; its data has the same path in the API
SIGN_OFF = "sign-off"  # the key of the artifact that lists what awaits approval
SIGN_OFF_PAGE = f"/artifacts/key/{SIGN_OFF}"  # the UI's menu does not lead to it
# Deployments. A form is headed by the second part of its name alone, so that must say what it does.
APPROVE, DISCARD, ROLL_BACK = "approve/held-run", "discard/held-run", "rollback/published-year"
