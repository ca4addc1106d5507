"""Screens the items for DIF by every group column, or says why not."""

from typing import Annotated

from cdm_engine import Posterior
from cdm_engine.findings import Finding, note, warning
from cdm_engine.groups import Dif, item_dif
from tasks.analysis.groups.membership import Grouping, Groupings
from tasks.analysis.groups.results import has_groups
from tasks.analysis.models.fits import POSTERIOR, AbilityFit
from tasks.intake.scores import Pooled
from tasks.runtime.steps import Outputs, ReportProgress, Setting, step
from tasks.wording.sentences import cut
from warehouse.readers.names import find
from warehouse.schema.groups import ITEM_DIF

MOST_GROUPS = 40  # a column with more is screened only on request; by judgement, to bound the time
FEWEST_STUDENTS = 200  # in each of the two groups; by judgement, as fewer give the test little power
UNSCREENED = "DIF"  # the subject of the notes that say why


@step("Screening the items for DIF", ITEM_DIF, when=has_groups)
def screen_items(
    groupings: Groupings,
    patterns: Pooled,
    ability: AbilityFit,
    asked: Annotated[tuple[str, ...] | None, Setting("groups.dif")],
    least_size: Annotated[float, Setting("groups.dif_size")],
    progress: ReportProgress,
    posterior: Annotated[Posterior | None, POSTERIOR] = None,
) -> Outputs:
    skills = posterior if posterior and posterior.is_determined.any() else None
    rows = []
    for grouping in groupings:
        sizes = {name: len(group.rows) for name, group in grouping.shown.items() if name is not None}
        names = sorted(
            (name for name in sizes if sizes[name] >= FEWEST_STUDENTS), key=lambda name: -sizes[name]
        )
        if why := _why_not(grouping, len(names), asked):
            yield why
            continue
        groups = [
            each._replace(rows=patterns.index[each.rows]) for each in map(grouping.shown.__getitem__, names)
        ]
        flagged: list[Dif] = []
        for name, items in zip(
            names[1:], item_dif(patterns, groups, ability, skills, least_size), strict=True
        ):
            progress()
            rows += [grouping.label(name) | vars(item) | {"reference_group": names[0]} for item in items]
            flagged += [item for item in items if item.has_dif]
        column = grouping.column
        if flagged:
            yield _summary(column, flagged, len(patterns.items))
        if small := len(sizes) - len(names):
            yield note("groups.dif_partly", UNSCREENED, column=column, n=small, fewest=FEWEST_STUDENTS)
    yield ITEM_DIF, rows


def _summary(column: str, flagged: list[Dif], total: int) -> Finding:
    """Names each item once, in the order of its largest gap in any group."""
    items = list(dict.fromkeys(each.item for each in sorted(flagged, key=lambda each: -each.dif_size)))
    worst, others = cut(items)
    if not others:
        return warning("groups.dif", column, column=column, items=items)
    return warning("groups.much_dif", column, column=column, n=len(items), total=total, items=worst)


def _why_not(grouping: Grouping, large: int, asked: tuple[str, ...] | None) -> Finding | None:
    column = grouping.column
    if asked is not None and find(asked, [column]) is None:
        return note("groups.dif_not_asked", UNSCREENED, column=column)
    if large < 2:
        return note("groups.dif_too_small", UNSCREENED, column=column, fewest=FEWEST_STUDENTS)
    if asked is None and large > MOST_GROUPS:
        return note("groups.dif_too_many", UNSCREENED, column=column, n=large)
    return None
