"""The cohort report in the browser, behind the UI's password.

A link cannot carry the password, which the UI keeps in the browser's storage and sends as a header. So the
link opens a page with no data, whose one script fetches the report from the API as the UI would.
"""

import hashlib
from base64 import b64encode

from fastapi import FastAPI
from fastapi.responses import HTMLResponse, PlainTextResponse, Response
from fastapi.routing import APIRoute

from tasks.release import REPORT_PAGE
from warehouse.errors import Refusal

SCRIPT = f"""
const headers = {{Authorization: "Basic " + localStorage.getItem("prefect-password")}};
fetch("/api{REPORT_PAGE}" + location.search, {{headers}}).then(async reply => {{
  const text = await reply.text();
  if (reply.status === 401) location.replace("/");
  else if (!reply.ok) document.body.textContent = text;
  else {{ document.open(); document.write(text); document.close(); }}
}});
"""
PAGE = f'<!doctype html><link rel="icon" href="data:,"><body>Opening the report…<script>{SCRIPT}</script>'
DIGEST = b64encode(hashlib.sha256(SCRIPT.encode()).digest()).decode()
# It goes on to govern the report, which shares an origin with the password and so may run no script.
POLICY = (
    f"default-src 'none'; script-src 'sha256-{DIGEST}'; connect-src 'self'; style-src 'unsafe-inline'; "
    "img-src data:; form-action 'none'; frame-ancestors 'none'"
)


def add_to(app: FastAPI, api: FastAPI) -> None:
    """Adds the page to the UI, and the report to the `api`, where Prefect demands the password."""
    app.router.routes.insert(0, APIRoute(REPORT_PAGE, _page))  # ahead of the UI, which answers every path
    api.add_api_route(REPORT_PAGE, _report)
    api.add_api_route(REPORT_PAGE, lambda: Response(), methods=["HEAD"])


def _page() -> Response:
    return HTMLResponse(PAGE, headers={"Content-Security-Policy": POLICY})


def _report(warehouse: str, run: str) -> Response:
    """Renders the report anew, so that it says how the run stands now."""
    from tasks.reports.contents.results import Results
    from tasks.reports.pages.cohort import cohort_report
    from warehouse.store import Warehouse

    try:
        store = Warehouse.open(warehouse)
        report = cohort_report(Results.of(store, store.snapshot().find(run)))
    except (Refusal, OSError) as refusal:
        return PlainTextResponse(str(refusal), 404)
    return PlainTextResponse(report, headers={"Cache-Control": "no-store"})
