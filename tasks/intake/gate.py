"""The gate: validates the profiles, and refuses the run with every reason at once."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated

import polars as pl
from pydantic import TypeAdapter

from cdm_engine.findings import Finding
from expectations.board import board_rules
from expectations.causes import causes_first, without_effects
from expectations.input_profiles import Rows, as_frames
from expectations.runner import Outcome, Unworkable, Validation, validate
from expectations.settings import BoardExpectation
from expectations.suites import SUITES
from tasks.intake.years import OtherYear, OtherYears
from tasks.runtime.rows import english
from tasks.runtime.steps import Artifact, Outputs, Setting, step
from warehouse.errors import Refusal
from warehouse.readers.faults import FileFault, describe
from warehouse.readers.layout.account import Layout
from warehouse.readers.names import listing
from warehouse.schema.inputs import INTAKE
from warehouse.schema.validations import VALIDATION_FAULTS, VALIDATION_SUITES, VALIDATIONS

SHOWN_PER_RULE = 20  # errors printed in full, before the rest are only named; for readability


_LAYOUT = TypeAdapter(Layout)
PROFILES = Artifact[dict[str, Rows]]("profiles.json", lambda found: json.dumps(found).encode(), json.loads)
FILES_READ = Artifact[Layout]("layout.json", _LAYOUT.dump_json, _LAYOUT.validate_json, is_personal=True)


@step("Validating the responses", VALIDATIONS, VALIDATION_SUITES, VALIDATION_FAULTS)
def validate_responses(
    profiles: Annotated[dict[str, Rows], PROFILES],
    layout: Annotated[Layout, FILES_READ],
    intake: Annotated[pl.DataFrame, INTAKE],
    others: OtherYears,
    accepted: Annotated[Sequence[str], Setting("responses.accept")],
    stated: Annotated[Sequence[BoardExpectation], Setting("expectations")],
) -> Outputs:
    years = _year_profile(intake["answers_fingerprint"].item(), others)
    validations = without_effects(_validate(as_frames(profiles | {"years": years}), accepted, stated))
    yield VALIDATIONS, [record for each in validations for record in each.records()]
    yield VALIDATION_SUITES, [each.documents for each in validations]
    yield VALIDATION_FAULTS, [_record(fault) for fault in layout.faults]
    outcomes = causes_first(validations)
    yield from (finding for each in outcomes for finding in each.findings)
    if lines := list(reasons(outcomes)):
        raise Refusal("\n".join(lines), details="\n".join(describe(layout.faults)))


def reasons(outcomes: Sequence[Outcome]) -> Iterator[str]:
    """The errors in English. Attributes go by their headings, since the reader must correct the files."""
    for each in outcomes:
        if each.rule.severity == "error":
            yield from _shown(each.findings)


def _shown(findings: Sequence[Finding]) -> Iterator[str]:
    yield from map(english({}).finding, findings[:SHOWN_PER_RULE])
    if rest := findings[SHOWN_PER_RULE:]:
        yield f"Likewise: {listing((finding.subject for finding in rest), 30)}."


def _validate(
    profiles: Mapping[str, pl.DataFrame], accepted: Sequence[str], stated: Sequence[BoardExpectation]
) -> list[Validation]:
    """Runs each suite on its profile.

    Those for booklets, keys and attributes are skipped if the run has none.
    """
    suites = {
        name: [replace(rule, severity="warning") if rule.name in accepted else rule for rule in rules]
        for name, rules in SUITES.items()
        if profiles[name].height or name not in ("booklets", "keys", "attributes")
    }
    try:
        for name, rule in board_rules(stated, profiles):
            suites.setdefault(name, []).append(rule)
        return [validate(name, profiles[name], rules) for name, rules in suites.items()]
    except Unworkable as fault:
        if not (number := fault.rule.name.removeprefix("board_")).isdigit():
            raise
        raise Refusal(f"Expectation {number} in the study file: {fault.cause.rstrip('.')}.") from None


def _year_profile(answers: str, others: Sequence[OtherYear]) -> Rows:
    return [
        {
            "exam": each.exam,
            "year": each.year,
            "has_same_responses": each.has_the_same_file or each.answers_fingerprint == answers,
        }
        for each in others
    ]


def _record(fault: FileFault) -> dict[str, object]:
    place = {"file": fault.file, "row_number": fault.row, "column_name": fault.column}
    return {"rule": fault.rule, **place, "problem": fault.problem}
