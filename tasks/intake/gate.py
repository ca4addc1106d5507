"""The gate: validates the profiles that staging left in the draft, and words the refusal."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import chain

import polars as pl

from expectations.inputs import SUITES
from expectations.runner import Failure, Outcome, validate
from tasks.run import Run
from warehouse.errors import Refusal
from warehouse.manifests import Manifest
from warehouse.readers.faults import Fault, describe
from warehouse.readers.names import listing
from warehouse.schema.inputs import INTAKE, VALIDATION_FAULTS, VALIDATIONS
from warehouse.store import Warehouse

# The leading dots keep these out of the stored run: the faults quote ids.
PROFILES, FAULTS = ".profiles.json", ".faults.json"
SHOWN_PER_RULE = 20


def hand_over(run: Run, profiles: Mapping[str, pl.DataFrame], faults: Sequence[Fault]) -> None:
    rows = {suite: profile.to_dicts() for suite, profile in profiles.items()}
    run.folder.attach(PROFILES, json.dumps(rows).encode())
    run.folder.attach(FAULTS, json.dumps([asdict(fault) for fault in faults]).encode())


def judge(run: Run, warehouse: Warehouse | None) -> None:
    """`warehouse` holds the other years, if there are any."""
    profiles = json.loads(run.folder.attachment(PROFILES)) | {"years": [_year_profile(run, warehouse)]}
    outcomes = [outcome for suite, rows in profiles.items() for outcome in _validate(run, suite, rows)]
    faults = [Fault(**fault) for fault in json.loads(run.folder.attachment(FAULTS))]
    run.write(VALIDATIONS, [outcome.record() for outcome in outcomes], part="inputs")
    run.write(VALIDATION_FAULTS, [_record(fault) for fault in faults])
    run.note("gate", chain.from_iterable(outcome.failures for outcome in outcomes))
    if reasons := [
        line for each in outcomes if each.rule.severity == "error" for line in _reasons(each.failures)
    ]:
        raise Refusal("\n".join(reasons), details="\n".join(describe(faults)))


def _validate(run: Run, suite: str, rows: list[dict[str, object]]) -> list[Outcome]:
    accepted = run.study.responses.accept
    rules = [replace(rule, severity="warning") if rule.name in accepted else rule for rule in SUITES[suite]]
    return validate(suite, pl.DataFrame(rows, infer_schema_length=None), rules)


def _year_profile(run: Run, warehouse: Warehouse | None) -> dict[str, object]:
    answers = run.read(INTAKE)["answers_fingerprint"].item()
    others = {
        entry.year: warehouse.folder(entry)
        for entry in (warehouse.snapshot().current_runs(run.exam) if warehouse else ())
        if warehouse and entry.year != run.year
    }
    years = [
        year
        for year, folder in others.items()
        if Manifest.read(folder.path).inputs["responses"] == run.inputs["responses"]
        or answers in folder.read(INTAKE)["answers_fingerprint"]
    ]
    return {"twins": len(years), "years": f"{run.exam} {listing(years)}"}


def _record(fault: Fault) -> dict[str, object]:
    place = {"file": fault.file, "row_number": fault.row, "column_name": fault.column}
    return {"rule": fault.rule, **place, "problem": fault.problem}


def _reasons(failures: Sequence[Failure]) -> Iterator[str]:
    yield from (failure.message for failure in failures[:SHOWN_PER_RULE])
    if rest := failures[SHOWN_PER_RULE:]:
        yield f"Likewise: {listing((failure.subject for failure in rest), 30)}."
