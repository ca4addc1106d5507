"""The cohort's summary in Markdown, for the flow run's page. It holds no student's data."""

import re

from tasks.reports.contents.caveats import EVERYTHING, caveats
from tasks.reports.contents.headlines import doubts, headlines
from tasks.reports.contents.results import Results
from tasks.wording.sentences import number, percent
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY


def summary_markdown(results: Results) -> str:
    t = results.words
    lines = [f"# {escaped(results.title)} {results.run.year}", ""]
    lines += [f"{t('page.students')}: {number(results.n_students)}", ""]
    lines += [f"- {escaped(each.text)}" for each in caveats(results).get(EVERYTHING, [])]
    lines += [
        f"- **{escaped(each.lead)}** {escaped(each.detail)}"
        for each in (*doubts(results), *headlines(results))
    ]
    lines += ["", f"|{t('mastery.columns')}|", "|---|---|---|"] if results.determined else []
    for row in results.tables[ATTRIBUTE_MASTERY] if results.determined else ():
        attribute = results.attributes[row.attribute]
        estimate = percent(row.mastery) if row.attribute in results.determined else t("band.undetermined")
        interval = t.span(row.mastery_low, row.mastery_high)
        lines.append(f"|{escaped(attribute.name)}|{escaped(estimate)}|{escaped(interval)}|")
    return "\n".join(lines)


def escaped(text: str) -> str:
    """Escapes punctuation as character references, so that it is read as neither Markdown nor HTML."""
    return re.sub(r"[!-/:-@\[-`{-~]", lambda sign: f"&#{ord(sign[0])};", " ".join(text.split()))
