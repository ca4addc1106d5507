"""The reports in the browser, behind the UI's password.

A link cannot carry the password, which the UI keeps in the browser's storage and sends as a header. So the
link opens a page with no data, whose one script fetches the report from the API as the UI would. The page
asks for the password itself, since the UI's own login can lead back only to the UI's pages.
"""

import hashlib
from base64 import b64encode
from typing import Annotated, Literal

from fastapi import FastAPI, Query
from fastapi.responses import HTMLResponse, PlainTextResponse, Response
from fastapi.routing import APIRoute

from tasks.release import REPORT_PAGE
from warehouse.errors import Refusal

SCRIPT = f"""
const form = document.forms[0], say = text => document.querySelector("p").textContent = text;
async function show(password) {{
  const headers = {{Authorization: "Basic " + password}};
  const reply = await fetch("/api{REPORT_PAGE}" + location.search, {{headers}});
  form.hidden = reply.status !== 401;
  if (!form.hidden) return say(form.login.value ? "That is not the password." : "Sign in to see the report.");
  localStorage.setItem("prefect-password", password);
  if (!reply.ok) return say(await reply.text());
  if (reply.headers.get("Content-Type") === "application/zip") {{
    const href = URL.createObjectURL(await reply.blob());
    Object.assign(document.createElement("a"), {{href, download: "reports.zip"}}).click();
    return say("The reports are in your downloads, as reports.zip.");
  }}
  const page = await reply.text();
  document.open(); document.write(page); document.close();
}}
form.onsubmit = event => {{ event.preventDefault(); show(btoa(form.login.value.trim())); }};
show(localStorage.getItem("prefect-password"));
"""
PAGE = f"""\
<!doctype html><html lang="en"><title>cogpath</title><link rel="icon" href="data:,">
<body style="font: 1rem system-ui; margin: 3rem"><p role="status">Writing the report…</p>
<form hidden><input name="login" type="password" aria-label="Password" placeholder="cogpath:…">
<button>Login</button></form><script>{SCRIPT}</script>"""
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


def _report(
    warehouse: str,
    run: str,
    column: Annotated[list[str], Query(default_factory=list)],
    value: Annotated[list[str], Query(default_factory=list)],
    show: Literal["cohort", "groups", "group", "zip"] = "cohort",
    by: str = "",
) -> Response:
    """Renders a report anew, so that it says how the run stands now, and lacks any erased student.

    Each `column` goes with a `value`, and together they choose a school or a class.
    """
    from flows.service import group_reports
    from tasks.reports.contents.results import Results
    from tasks.reports.pages.cohort import cohort_report
    from warehouse.store import Warehouse

    group, uncached = dict(zip(column, value, strict=False)), {"Cache-Control": "no-store"}
    try:
        store = Warehouse.open(warehouse)
        results = Results.of(store, store.snapshot().find(run))
        if show == "zip":
            reports = group_reports.zipped(store, results, group, by)
            return Response(reports, headers=uncached, media_type="application/zip")
        if show == "cohort":
            page = cohort_report(results)
        elif show == "group" and group:
            page = group_reports.one(results, group)
        else:
            page = group_reports.index(store, results, group)
    except (Refusal, OSError) as refusal:
        return PlainTextResponse(str(refusal), 404)
    return PlainTextResponse(page, headers=uncached)
