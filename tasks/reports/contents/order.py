"""What can be said of the order of learning, which is no more than its steps' support allows."""

from collections.abc import Iterator
from itertools import groupby

from tasks.analysis.pathways.profiles import PathStep, students_on
from tasks.reports.contents.caveats import HALVES_DIFFER
from tasks.reports.contents.notes import notes
from tasks.reports.contents.results import Results
from tasks.reports.contents.standards import order_note
from tasks.wording.sentences import percent
from warehouse.schema.pathways import LEARNING_ORDER
from warehouse.schema.runs import FINDINGS


def order_finding(results: Results) -> tuple[str, str]:
    """A sentence on the order of two or more determined skills, and the evidence for it."""
    t, profiles = results.words, results.profiles
    halves = [
        note.text for note in notes((row for row in results.tables[FINDINGS] if row.code == HALVES_DIFFER), t)
    ]
    if not results.order_is_clear:
        return t("found.no_order"), t.sentences(*_why_unclear(results), *halves)
    doubtful = _doubtful(results)
    lead = t("found.order_partly" if doubtful else "found.order", order=_written(results, doubtful))
    if len(profiles.by_state) == len(profiles.path):
        evidence = t("found.order_forced")
    elif doubtful:
        evidence = t("found.order_doubt", names=results.names(doubtful))
    else:
        rivals = (
            t("found.order_rival", share=_share_on(results, each)) for each in profiles.alternatives[:1]
        )
        own = t("found.order_detail", share=_share_on(results, profiles.path))
        evidence = t.sentences(own, *rivals, t("found.order_firm"))
    return lead, t.sentences(evidence, *halves, *_open_places(results), order_note(results))


def _why_unclear(results: Results) -> Iterator[str]:
    t, steps = results.words, results.profiles.path[1:]
    firm = [
        t("found.firm_step", attribute=step.attribute, step=step.profile.step)
        for step in steps
        if step.is_firm
    ]
    if firm:
        yield t("found.no_order_detail", n=len(steps) - len(firm), steps=len(steps))
        yield t("found.firm_steps", names=firm)
    else:
        yield t("found.no_firm_step")


def _doubtful(results: Results) -> list[str | None]:
    """The skills whose step is uncertain, or that a pathway with more students gains at another step.

    The dominant path is found over all attributes, so over the determined ones a rival can be fuller.
    """
    path = results.profiles.path
    fuller = [each for each in results.profiles.alternatives if students_on(each) > students_on(path)]
    return [
        step.attribute
        for k, step in enumerate(path)
        if k and (not step.is_firm or any(rival[k].attribute != step.attribute for rival in fuller))
    ]


def _written(results: Results, doubtful: list[str | None]) -> str:
    """The order with arrows. Neighbours whose places are in doubt get none between them."""
    gained = (step.attribute for step in results.profiles.path[1:])
    runs = groupby(gained, lambda name: name in doubtful)
    return " → ".join((" / " if is_open else " → ").join(results.names(own)) for is_open, own in runs)


def _share_on(results: Results, pathway: list[PathStep]) -> str:
    return percent(students_on(pathway) / results.n_students)


def _open_places(results: Results) -> Iterator[str]:
    """Where each undetermined skill could stand among the determined ones."""
    t, order = results.words, [row.attribute for row in results.profiles.order]
    ranges: dict[tuple[str | None, str | None], list[str]] = {}
    for row in results.tables[LEARNING_ORDER]:
        if row.place is None:
            after = order[row.earliest - 2] if row.earliest and row.earliest > 1 else None
            before = order[row.latest - 1] if row.latest and row.latest <= len(order) else None
            ranges.setdefault((after, before), []).append(row.attribute)
    for (after, before), attributes in ranges.items():
        kind = "between" if after and before else "after" if after else "before" if before else "anywhere"
        yield t(f"found.place_{kind}", attributes=attributes, after=after, before=before)
