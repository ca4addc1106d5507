"""Every page and heading that the docs link to, or that any file cites, exists."""

import re
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
FOLDERS = "benchmarks cdm_engine deploy examples expectations flows tasks tests warehouse"
TEXT = {".py", ".toml", ".html", ".yaml", ".service", ".c", ".h", ".R"}


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))


@cache
def anchors(page):
    """The headings, as GitHub names them in a link."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def exists(file, anchor):
    return file.exists() and (not anchor or anchor in anchors(file))


def test_every_link_leads_somewhere():
    links = [
        (page, *link) for page in PAGES for link in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", prose(page))
    ]
    assert links
    broken = [
        f"{page.name}: {path}#{anchor}"
        for page, path, anchor in links
        if not exists(page.parent / path if path else page, anchor)
    ]
    assert not broken


def test_every_cited_page_exists():
    files = [file for folder in FOLDERS.split() for file in (ROOT / folder).rglob("*") if file.suffix in TEXT]
    citations = [
        (file, *cited)
        for file in files + PAGES
        for cited in re.findall(r"(docs/\w+\.md)#?([\w-]*)", file.read_text("utf-8"))
    ]
    assert citations
    broken = [
        f"{file}: {path}#{anchor}" for file, path, anchor in citations if not exists(ROOT / path, anchor)
    ]
    assert not broken
