"""The gate: validates the profiles that staging left in the draft, and words the refusal."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Annotated, Any

import polars as pl

from expectations.inputs import SUITES
from expectations.runner import Failure, Outcome, validate
from tasks.intake.notes import untyped
from tasks.intake.years import OtherYear, OtherYears
from tasks.runtime.sources import Artifact, Setting
from tasks.runtime.steps import Outputs, step
from warehouse.errors import Refusal
from warehouse.readers.faults import Fault, describe
from warehouse.readers.names import listing
from warehouse.schema.inputs import INTAKE, VALIDATION_FAULTS, VALIDATIONS

PROFILES = Artifact[Any](
    "profiles.json",
    lambda found: json.dumps({k: v.to_dicts() for k, v in found.items()}).encode(),
    json.loads,
)
FAULTS = Artifact[list[Fault]](
    "faults.json",
    lambda faults: json.dumps([asdict(fault) for fault in faults]).encode(),
    lambda content: [Fault(**fault) for fault in json.loads(content)],
    is_personal=True,
)
SHOWN_PER_RULE = 20


@step("Validating the responses", VALIDATIONS, VALIDATION_FAULTS)
def validate_responses(
    profiles: Annotated[dict[str, Any], PROFILES],
    faults: Annotated[list[Fault], FAULTS],
    intake: Annotated[pl.DataFrame, INTAKE],
    others: OtherYears,
    accepted: Annotated[Sequence[str], Setting("responses.accept")],
) -> Outputs:
    """Refuses the run, with every reason at once, if an expectation of severity `error` fails."""
    profiles |= {"years": [_year_profile(intake["answers_fingerprint"].item(), others)]}
    outcomes = [outcome for suite, rows in profiles.items() for outcome in _validate(accepted, suite, rows)]
    yield VALIDATIONS, [outcome.record() for outcome in outcomes]
    yield VALIDATION_FAULTS, [_record(fault) for fault in faults]
    yield from (untyped(each.severity, each.subject, each.message) for o in outcomes for each in o.failures)
    if reasons := [
        line for each in outcomes if each.rule.severity == "error" for line in _reasons(each.failures)
    ]:
        raise Refusal("\n".join(reasons), details="\n".join(describe(faults)))


def _validate(accepted: Sequence[str], suite: str, rows: list[dict[str, object]]) -> list[Outcome]:
    rules = [replace(rule, severity="warning") if rule.name in accepted else rule for rule in SUITES[suite]]
    return validate(suite, pl.DataFrame(rows, infer_schema_length=None), rules)


def _year_profile(answers: str, others: Sequence[OtherYear]) -> dict[str, object]:
    twins = [each for each in others if each.has_the_same_file or each.answers_fingerprint == answers]
    return {"twins": len(twins), "years": listing(f"{each.exam} {each.year}" for each in twins)}


def _record(fault: Fault) -> dict[str, object]:
    place = {"file": fault.file, "row_number": fault.row, "column_name": fault.column}
    return {"rule": fault.rule, **place, "problem": fault.problem}


def _reasons(failures: Sequence[Failure]) -> Iterator[str]:
    yield from (failure.message for failure in failures[:SHOWN_PER_RULE])
    if rest := failures[SHOWN_PER_RULE:]:
        yield f"Likewise: {listing((failure.subject for failure in rest), 30)}."
