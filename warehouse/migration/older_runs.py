"""Presents what an earlier release stored as today's release would have stored it.

Nothing here rewrites a file, for two reasons. The SQL views must keep an old run's values, even its nulls.
And an exported calibration of an old run lies outside any warehouse, where no upgrade reaches it.
"""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from warehouse.errors import Refusal
from warehouse.files import checksum
from warehouse.folders import Folder, Scratch
from warehouse.manifests import Manifest
from warehouse.rewording import ROOT, words_in
from warehouse.schema import Table
from warehouse.schema.comparisons import COMPARISON_FINDINGS, STANDARDS
from warehouse.schema.declarations import CODED
from warehouse.schema.design import ATTRIBUTES
from warehouse.schema.diagnoses import SKILL_EVIDENCE
from warehouse.schema.groups import GROUP_LEVELS, GROUPS
from warehouse.schema.inputs import ANSWER_CODES, QMATRIX, SCRIPTS
from warehouse.schema.models import ITEM_FITS
from warehouse.schema.runs import FINDINGS

# 0.1.0 stored a finding as an English sentence about a subject, with no code. It is given a code that has a
# topic but no sentence in any catalogue, so that the stored sentence is shown.
UNCODED = {"uncoded": True}  # its parameters
TOPICS = {  # by subject
    **dict.fromkeys(("sample", "cohort", "blanks", "weights", "clusters"), "answers"),
    **dict.fromkeys(("hierarchy", "HCI"), "hierarchy"),
    "dominant path": "pathways",
    "levels": "levels",
    "anchors": "linking",
}
LEFT_OUT = "was dropped: an attribute needs|so the attribute is left out"  # in a sentence about an attribute
HEADING = re.compile(r"\b\w*\d\w*\b")  # of an attribute. One without a digit may be an ordinary word


def read_table(folder: Folder | Scratch, table: Table) -> pl.DataFrame:
    """A stored table, with values in the columns that an earlier release left null and that today's fills."""
    rows = folder.read(table)
    for name in table.worded:
        finding = {"code": "statistics.uncoded", "severity": "info", "subject": "", "parameters": UNCODED}
        uncoded = pl.when(pl.col(name).is_not_null()).then(pl.lit(json.dumps([finding])))
        rows = rows.with_columns(pl.col(name + CODED).fill_null(uncoded))
    if table in (FINDINGS, COMPARISON_FINDINGS) and rows["code"].has_nulls():
        return _with_codes(folder, rows)
    if table is ITEM_FITS and rows["required"].has_nulls():  # every item had one step
        cells = folder.read(QMATRIX).group_by("item", maintain_order=True)
        required = cells.agg(required=pl.col("is_required").cast(pl.Int8).cast(pl.String).str.join())
        return rows.update(required, "item")
    if table is SKILL_EVIDENCE and folder.has(ATTRIBUTES) and folder.read(ATTRIBUTES).height > 1:
        return rows.with_columns(pl.col("found_by").fill_null(_found_by()))
    if table is GROUP_LEVELS and not folder.read(GROUPS)["mean_total"].count():
        return rows.clear()  # 0.1.0 counted other levels than those that students are told
    return rows


def _found_by() -> pl.Expr:
    """Judges the two tests from their stored figures, at the levels that 0.2.0 used.

    It repeats `SkillEvidence.found_by` on purpose: if the engine's levels change, an old run's must not.
    """
    by_shuffles = pl.col("p_value") <= 0.05
    by_gain = pl.col("held_out_skills") - pl.col("held_out_ability") > 2 * pl.col("gain_error")
    names = {3: "both", 2: "shuffles", 1: "held_out", 0: "neither"}
    found = (2 * by_shuffles.fill_null(False) + by_gain).replace_strict(names, default=None)
    return pl.when(pl.col("answers_show") != "nothing").then(found)


def _with_codes(folder: Folder | Scratch, findings: pl.DataFrame) -> pl.DataFrame:
    attributes, columns = (
        folder.read(table)[name].unique().to_list() if folder.has(table) else []
        for table, name in ((ATTRIBUTES, "attribute"), (GROUPS, "grouped_by"))
    )
    topics = TOPICS | dict.fromkeys(columns, "groups") | dict.fromkeys(attributes, "skills")
    code = (
        pl.when(pl.col("message").str.contains(LEFT_OUT))
        .then(pl.lit("skills.dropped"))
        .otherwise(pl.col("subject").replace_strict(topics, default="statistics") + ".uncoded")
    )
    parameters = pl.when(pl.col("code").is_null()).then(pl.lit(json.dumps(UNCODED))).otherwise("parameters")
    return findings.with_columns(pl.col("code").fill_null(code), parameters=parameters)


def stored_sentence(message: str, parameters: Mapping[str, Any], name_of: Callable[[str], str]) -> str:
    """A finding's stored English, with the board's names for attributes. 0.1.0 wrote their headings."""
    return HEADING.sub(lambda heading: name_of(heading[0]), message) if parameters == UNCODED else message


def full_wording(wording: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """A run's wording. 0.1.0 kept the words for attributes and levels only among the run's settings."""
    return {**wording, "languages": {ROOT: words_in(settings), **wording.get("languages", {})}}


def diagnosis_method(run: Folder) -> int:
    """The version of the diagnosing method, for a run from before runs recorded it.

    Version 1 is 0.1.0's maximum likelihood, and 2 is the posterior of 0.2.0, which first wrote `standards`.
    """
    return 2 if run.has(STANDARDS) else 1


def stored_answers(run: Folder) -> tuple[pl.DataFrame, pl.DataFrame] | None:
    """The run's `scripts` and `answer_codes`, if any: 0.1.0 kept the marks, but not the answers."""
    return (run.read(SCRIPTS), run.read(ANSWER_CODES)) if run.has(SCRIPTS) else None


def require_key_file(run: Folder, file: Path | None) -> None:
    """Refuses any key but the one that marked the run. 0.1.0 kept only its checksum, so it must be given."""
    used, run_id = Manifest.read(run.path).inputs.get("key"), run.labels["run_id"]
    if (file and checksum(file)) != used:
        raise Refusal(
            f"Give the very key file that run {run_id} was marked with, as --key. "
            "To change the key, ingest the whole cohort again."
            if used
            else f"Run {run_id} was given scores, not letters, so it takes no --key."
        )
