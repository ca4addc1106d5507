"""Sending artifacts to Prefect in the background, so that its outage neither delays nor fails a run."""

import re
from base64 import b64encode
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path

from prefect import get_client
from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.client.schemas.filters import ArtifactFilter
from prefect.client.schemas.objects import Artifact
from prefect.runtime import flow_run

from tasks.reports.pages.markdown import escaped
from tasks.runtime.faults import respelled
from tasks.runtime.prefect_tasks import progress

MOST_LINES = 40  # in a section of an artifact; for readability

_sender = ThreadPoolExecutor(1, "artifacts")


def in_background(what: str, send: Callable[[], object]) -> None:
    """Sends something to Prefect after all that was sent before. Outside a flow run it does nothing."""

    def attempt() -> None:
        try:
            send()
        except Exception as fault:
            progress.warning(f"{what} is missing from Prefect ({type(fault).__name__}).")

    if flow_run.id:
        _sender.submit(copy_context().run, attempt)


def show(key: str, description: str, markdown: Callable[[], str]) -> None:
    """Adds an artifact to the flow run's page."""
    in_background(f"The artifact {key}", lambda: create_markdown_artifact(markdown(), key, description))


def pin(key: str, folder: Path, headline: str, markdown: str) -> None:
    """Keeps one artifact up to date about a folder. It belongs to no flow run, and has no older versions.

    The key's page shows the description of just one of its artifacts, so each links to those of all folders.
    """
    client, about = get_client(sync_client=True), {"folder": str(folder), "headline": headline}
    same_key = client.read_artifacts(artifact_filter=ArtifactFilter.model_validate({"key": {"any_": [key]}}))
    pinned = {
        each.metadata_["folder"]: each
        for each in same_key
        if each.metadata_ and each.metadata_.keys() == about.keys()
    }
    if not (own := pinned.get(str(folder))):
        own = client.create_artifact(ArtifactCreate(key=key, type="markdown", data=markdown, metadata_=about))
    elif own.data != markdown:
        client.update_artifact(own.id, ArtifactUpdate(data=markdown, metadata_=about))
    pinned[str(folder)] = own.model_copy(update={"metadata_": about})
    links = "\n\n".join(_link(pinned[each]) for each in sorted(pinned))
    for each in pinned.values():
        if each.description != links:
            client.update_artifact(each.id, ArtifactUpdate(description=links))


def _link(pinned: Artifact) -> str:
    about = pinned.metadata_ or {}
    return f"[{about['headline']}](/artifacts/artifact/{pinned.id}), in {escaped(about['folder'])}"


def show_inbox(inbox: Path, notices: Sequence[str]) -> None:
    """Pins the artifact `inbox`, which lists the files that are not being ingested, and why."""
    markdown = section("Not ingested", notices) if notices else "No file is left waiting."
    pin("inbox", inbox, f"Files that need attention: {len(notices) or 'none'}", markdown)


def wait_until_shown() -> None:
    _sender.submit(lambda: None).result()


def section(title: str, lines: Sequence[str]) -> str:
    more = [f"And {len(lines) - MOST_LINES} more."] if len(lines) > MOST_LINES else []
    return "\n".join(
        [f"### {title}", *(f"- {escaped(respelled(line))}" for line in [*lines[:MOST_LINES], *more])]
    )


def image(svg: str) -> str:
    return f'<img alt="" src="data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}">'


def unstyled(page: str) -> str:
    """Converts a report to Markdown. Prefect's UI keeps text, tables and images, but no style or SVG."""
    body = re.sub(r"(?s).*<body>|<nav>.*?</nav>|</body>.*", "", page)
    body = re.sub(r"(?s)<svg.*?</svg>", lambda chart: image(chart[0]), body)
    spaced = re.sub(r"<(b|small|span)\b", r" <\1", body)
    return f"<div>{' '.join(spaced.split())}</div>"  # on one line, it is all HTML
