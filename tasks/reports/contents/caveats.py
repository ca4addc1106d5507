"""Where each stored finding belongs, so that a report gives it once, beside the figures that it qualifies."""

from tasks.reports.contents.notes import Note, condensed, most_pressing, plainly
from tasks.reports.contents.results import ONLY_PASSAGES, POOR_FIT, Results
from tasks.runtime.stored import StoredRow, grouped
from warehouse.schema.runs import FINDINGS

# Places other than the cohort report's sections: its first screen, a skill's row, or the technical report.
EVERYTHING, SKILL, TECHNICAL = "everything", "skill", "technical"
TRUST = "trust"
UNDECLARED_PASSAGES, HALVES_DIFFER = "fit.undeclared_passages", "pathways.halves_differ"
UNMIXED = "estimation.unmixed"
PLACES = {  # by code, or else by topic
    **dict.fromkeys(("key", "answers", "settings", "estimation", "results"), EVERYTHING),
    **dict.fromkeys(("skills.may_be_passages", UNDECLARED_PASSAGES), EVERYTHING),
    **dict.fromkeys(("pathways", "hierarchy"), "paths"),
    "levels": "levels",
    "groups": "groups",
    **dict.fromkeys(("linking", "estimation.unconverged"), TECHNICAL),
}
QUALIFYING = (  # notes that are shown as caveats, since they say whom a figure counts or that it is rounded
    "groups.kept",
    "groups.all_kept",
    "groups.rounded",
    "results.amended",
)
HEADLINED = (  # a headline says it
    "answers.show_nothing",
    "skills.not_distinct",
    "skills.mixed",
    ONLY_PASSAGES,
    "items.low_alpha",
    "hierarchy.contradicted",
    "pathways.uncertain",
    HALVES_DIFFER,
)
OF_THE_DIAGNOSIS = ("estimation.few_students", UNMIXED, "fit.pairs", "fit.items", "qmatrix.mended")


def unheadlined(results: Results) -> list[StoredRow]:
    """The findings that no headline gives. Without verdicts, those about a diagnosis are left out too."""
    left_out = HEADLINED if results.determined else HEADLINED + OF_THE_DIAGNOSIS
    return [row for row in results.tables[FINDINGS] if row.code not in left_out and row.subject != POOR_FIT]


def is_caveat(row: StoredRow) -> bool:
    return row.severity != "info" or row.code in QUALIFYING


def place(row: StoredRow, results: Results) -> str:
    topic = row.code.partition(".")[0]
    if topic == "skills" and row.subject in results.attributes:
        return SKILL
    return PLACES.get(row.code) or PLACES.get(topic, TRUST)


def general(results: Results) -> list[StoredRow]:
    """The findings that bear on every figure."""
    return [row for row in unheadlined(results) if is_caveat(row) and place(row, results) == EVERYTHING]


def caveats(results: Results) -> dict[str, list[Note]]:
    """The cohort report's warnings in plain words, by place. Those on a skill are left to `skill_caveats`."""
    placed = grouped(most_pressing(filter(is_caveat, unheadlined(results))), lambda row: place(row, results))
    return {
        name: condensed(rows, results.words, plainly)
        for name, rows in placed.items()
        if name not in (SKILL, TECHNICAL)
    }


def skill_caveats(results: Results) -> dict[str, list[str]]:
    """The warnings on each determined skill that has any. An undetermined one has no figures to qualify."""
    rows = (row for row in results.tables[FINDINGS] if is_caveat(row) and place(row, results) == SKILL)
    return {
        name: [plainly(row, results.words) for row in own]
        for name, own in grouped(rows, lambda row: row.subject).items()
        if name in results.determined
    }
