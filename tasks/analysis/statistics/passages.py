"""Describes the declared passages, and looks for ones that were not declared."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated

import polars as pl

from cdm_engine import Posterior
from cdm_engine.findings import Finding, reason, warning
from cdm_engine.statistics.neighbours import skills_are_runs, undeclared_passages
from tasks.analysis.models.fits import POSTERIOR, AbilityFit
from tasks.analysis.statistics.assessment import ObservedMargins
from tasks.intake.responses import PAPER_ORDER
from tasks.intake.scores import passages_of
from tasks.runtime.steps import Outputs, step
from warehouse.schema.inputs import ITEMS
from warehouse.schema.passages import PASSAGES


@step("Measuring the passages", PASSAGES)
def describe_passages(
    items: Annotated[pl.DataFrame, ITEMS],
    order: Annotated[list[str], PAPER_ORDER],
    margins: ObservedMargins,
    ability: AbilityFit,
    posterior: Annotated[Posterior | None, POSTERIOR] = None,
) -> Outputs:
    declared = passages_of(items)
    diagnosing = posterior if posterior and posterior.is_determined.any() else None
    effects, sizes = (diagnosing.fit if diagnosing else ability).passages.effects, Counter(declared.values())
    yield PASSAGES, [{"passage": name, "items": n, "effect": effects.get(name)} for name, n in sizes.items()]
    runs = undeclared_passages(margins, ability, posterior.by_point if posterior else None, order)
    if named := [_to_declare(run, declared) for run in runs if set(run) - set(declared)]:
        yield warning("fit.undeclared_passages", "passages", runs=named)
    if diagnosing and not declared and skills_are_runs(diagnosing.fit.qmatrix, order):
        yield warning("skills.may_be_passages", "skills")


def _to_declare(run: Sequence[str], declared: Mapping[str, str]) -> Finding:
    """The items to add, and their passage: one that the run already has, or else a new one."""
    passage = next((declared[item] for item in run if item in declared), f"{run[0]}-{run[-1]}")
    return reason("fit.neighbours", items=[item for item in run if item not in declared], passage=passage)
