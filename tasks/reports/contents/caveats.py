"""The warnings of a run, each with the part of the board's report whose figures it qualifies."""

from dataclasses import dataclass

from tasks.reports.contents.notes import plainly
from tasks.reports.contents.results import Results
from tasks.runtime.tables import Row
from warehouse.schema.runs import FINDINGS

EVERYTHING, SKILL, TRUST, NOTHING = "everything", "skill", "trust", "nothing"
BY_TOPIC = {
    **dict.fromkeys(("key", "answers", "settings", "estimation", "results"), EVERYTHING),
    **dict.fromkeys(("pathways", "hierarchy"), "paths"),
    "levels": "levels",
    "groups": "groups",
    "linking": NOTHING,
}
BY_SUBJECT = {  # 0.1.0 stored no codes
    **dict.fromkeys(("sample", "cohort", "blanks", "weights", "clusters"), EVERYTHING),
    **dict.fromkeys(("dominant path", "hierarchy", "HCI"), "paths"),
    "levels": "levels",
    "anchors": NOTHING,
}
QUALIFYING = (  # only notes, but they say whom a figure counts, or how closely
    "groups.kept",  # of 0.2.0
    "groups.all_kept",
    "groups.rounded",
    "results.amended",
)
HEADLINED = ("skills.not_distinct", "answers.show_nothing")  # the first of the main findings says it


@dataclass(frozen=True)
class Caveat:
    place: str  # a section, or one of the four above
    subject: str
    text: str


def caveats(results: Results) -> list[Caveat]:
    """Those on a skill that gets no verdicts are left out: it has no figure, and the report says why."""
    wanted = (row for row in results.tables[FINDINGS] if row.severity != "info" or row.code in QUALIFYING)
    rows = (row for row in wanted if row.code not in HEADLINED)
    found = (Caveat(_place(row, results), row.subject, plainly(row, results.words)) for row in rows)
    return [
        each for each in dict.fromkeys(found) if each.place != SKILL or each.subject in results.determined
    ]


def doubted(results: Results) -> list[str]:
    """The skills that get verdicts, and a warning too."""
    return list(dict.fromkeys(each.subject for each in caveats(results) if each.place == SKILL))


def _place(row: Row, results: Results) -> str:
    topic = row.code and row.code.partition(".")[0]
    if row.subject in results.attributes and topic in ("skills", None):
        return SKILL
    if topic:
        return BY_TOPIC.get(topic, TRUST)
    return (
        "groups"
        if row.subject in results.study["responses"]["groups"]
        else BY_SUBJECT.get(row.subject, TRUST)
    )
