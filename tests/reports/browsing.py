"""Looks at a page in a browser as its readers do: on phones, on a desktop, printed, and by screen reader."""

from collections import defaultdict
from io import BytesIO
from pathlib import Path

from axe_playwright_python.base import AXE_SCRIPT
from pypdf import PdfReader

LAYOUT, STRUCTURE, MARKING = (
    Path(__file__).with_name(f"{name}.js").read_text() for name in ("layout", "structure", "marking")
)
SCREENS = (("screen", 320), ("screen", 390), ("screen", 1280), ("print", 688))  # A4 within its margins
PAPERS = ("A4", "Letter")
WCAG_22_AA = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]
AXE = """async ([tags, rules]) => {
  const current = axe.getRules(tags).filter((rule) => !rule.tags.includes("deprecated"));
  const runOnly = { type: "rule", values: [...current.map((rule) => rule.ruleId), ...rules] };
  const { violations } = await axe.run({ runOnly, resultTypes: ["violations"] });
  return violations.map((each) => `${each.id}: ${each.nodes[0].html.slice(0, 120)}`);
}"""
# Of many alike, the first stands for the rest.
UNFOLD = (
    "document.querySelectorAll('details:not(.part + *, .review + *)').forEach((each) => each.open = true)"
)
UNPRINTED = """() => [...document.querySelectorAll("svg")]
  .filter((chart) => !chart.checkVisibility()).map((chart) => `not printed: ${chart.ariaLabel}`)"""


def layout_faults(page):
    page.evaluate(UNFOLD)
    for media, width in SCREENS:
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        yield from (f"{media} {width}: {fault}" for fault in page.evaluate(LAYOUT))


def access_faults(page, width=390):
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": width, "height": 800})
    page.evaluate(UNFOLD)
    page.evaluate(AXE_SCRIPT)
    yield from page.evaluate(STRUCTURE)
    yield from page.evaluate(AXE, [WCAG_22_AA, ["heading-order", "page-has-heading-one", "empty-heading"]])


def print_faults(page, papers=PAPERS):
    """It leaves marks in the page, so it comes last."""
    page.emulate_media(media="print")
    yield from page.evaluate(UNPRINTED)
    names = page.evaluate(MARKING)
    for paper in papers:
        sheets = defaultdict(list)
        for number, sheet in enumerate(PdfReader(BytesIO(page.pdf(format=paper))).pages):
            for link in (each.get_object().get("/A", {}).get("/URI", "") for each in sheet.annotations or ()):
                if link.startswith("mark:"):
                    sheets[names[int(link[5:])], link].append(number)
        assert len(sheets) == len(names)
        # A table's head, with its mark, is repeated on each sheet.
        yield from (f"{paper}: {name}" for (name, _), own in sheets.items() if _is_parted(name, own))


def _is_parted(name, sheets):
    return len(set(sheets)) > 1 if name.startswith("chart") else sheets[0] != sheets[1]
