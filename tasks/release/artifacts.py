"""Sending artifacts to Prefect in the background, so that its outage neither delays nor fails a run."""

import re
from base64 import b64encode
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from prefect.artifacts import create_markdown_artifact

from tasks.runtime.prefect_tasks import progress

_sender = ThreadPoolExecutor(1, "artifacts")


def show(key: str, description: str, markdown: Callable[[], str]) -> None:
    def send() -> None:
        try:
            create_markdown_artifact(markdown(), key, description)
        except Exception as fault:
            progress.warning(f"The {key} artifact is missing from Prefect ({type(fault).__name__}).")

    _sender.submit(copy_context().run, send)


def wait_until_shown() -> None:
    _sender.submit(lambda: None).result()


def image(svg: str) -> str:
    return f'<img alt="" src="data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}">'


def unstyled(page: str) -> str:
    """Converts a report to Markdown. Prefect's UI keeps text, tables and images, but no style or SVG."""
    body = re.sub(r"(?s).*<body>|<nav>.*?</nav>|</body>.*", "", page)
    body = re.sub(r"(?s)<svg.*?</svg>", lambda chart: image(chart[0]), body)
    spaced = re.sub(r"<(b|small|span)\b", r" <\1", body)
    return f"<div>{' '.join(spaced.split())}</div>"  # on one line, it is all HTML
