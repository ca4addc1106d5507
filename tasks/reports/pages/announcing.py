"""What a finished ingest shows of itself: the cohort report, and Markdown for the flow run's page."""

import re
from contextlib import suppress
from pathlib import Path

from tasks.reports.contents.headlines import headlines
from tasks.reports.contents.results import Results
from tasks.reports.pages.cohort import cohort_report
from tasks.wording.sentences import number, percent
from warehouse.errors import Refusal
from warehouse.files import replace_bytes
from warehouse.integrity import naming_damage
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse

COHORT_REPORT = "cohort.html"


def write_cohort_report(warehouse: Warehouse, run: RunEntry) -> Path:
    file = warehouse.reports(run.run_id) / COHORT_REPORT
    replace_bytes(file, cohort_report(Results.of(warehouse, run)).encode())
    return file


def renew_cohort_report(warehouse: Warehouse, run: RunEntry) -> None:
    """If one is stored. Where that fails it is gone, and `cogpath report` shows the cause."""
    with suppress(OSError, Refusal), naming_damage(warehouse.folder(run).path):
        (warehouse.reports(run.run_id) / COHORT_REPORT).unlink()
        write_cohort_report(warehouse, run)


def summary_markdown(results: Results) -> str:
    t = results.words
    lines = [f"# {_text(results.title)} {results.run.year}", ""]
    lines += [f"{t('page.students')}: {number(results.n_students)}", ""]
    lines += [f"- **{_text(each.lead)}** {_text(each.detail)}" for each in headlines(results)]
    lines += ["", f"|{t('mastery.columns')}|", "|---|---|---|"] if results.determined else []
    for row in results.tables[ATTRIBUTE_MASTERY] if results.determined else ():
        attribute = results.attributes[row.attribute]
        estimate = percent(row.mastery) if row.attribute in results.determined else t("band.undetermined")
        interval = t.span(row.mastery_low, row.mastery_high)
        lines.append(f"|{_text(attribute.name)}|{_text(estimate)}|{_text(interval)}|")
    return "\n".join(lines)


def _text(text: str) -> str:
    """Punctuation as character references, which are neither Markdown nor HTML."""
    return re.sub(r"[!-/:-@\[-`{-~]", lambda sign: f"&#{ord(sign[0])};", " ".join(text.split()))
