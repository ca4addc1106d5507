"""The cohort's main findings, in plain words. Each says how sure it is."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from tasks.analysis.pathways.profiles import PathStep, students_on
from tasks.reports.contents.notes import doubted, order_note
from tasks.reports.contents.results import Results
from tasks.wording.sentences import percent
from warehouse.schema.ahm import AHM_SUMMARY
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY, PATTERN_STATES
from warehouse.schema.hierarchy import HIERARCHY_TESTS
from warehouse.schema.inputs import PATTERNS
from warehouse.schema.models import ABILITY_FIT, DIAGNOSTIC_FIT
from warehouse.schema.pathways import LEARNING_ORDER
from warehouse.schema.statistics import ABSOLUTE_FIT, ATTRIBUTE_RELIABILITY, RELIABILITY

MOST_NAMES = 4
# Of `beyond_total`: the least that is more than "almost nothing", and than "a little". By judgement
A_LITTLE, CLEARLY = 0.03, 0.10


@dataclass(frozen=True)
class Headline:
    lead: str
    detail: str
    is_caution: bool = False


def headlines(results: Results) -> list[Headline]:
    leading = (_mastery, beyond_total, weak_evidence, _order, _levels, _next_step)
    with_verdicts = (*leading, _only_passages, _undetermined, _doubted, _hierarchy, _trust)
    without = (without_verdicts, _only_passages, _levels)
    finders = (_convergence, *(with_verdicts if results.determined else without))
    return [headline for find in finders for headline in find(results)]


def without_verdicts(results: Results) -> Iterator[Headline]:
    t, why = results.words, no_verdicts(results)
    detail = t.sentences(
        t(f"found.only_{results.found_by}") if why == "mixed" else None, t(f"found.{why}_detail")
    )
    yield Headline(t(f"found.{why}"), detail, bool(results.attributes))


def weak_evidence(results: Results) -> Iterator[Headline]:
    """A caution on verdicts that the two tests of the skills do not both support."""
    t = results.words
    if results.has_mixed_evidence:
        detail = t.sentences(t(f"found.only_{results.found_by}"), t("found.mixed_care"))
        yield Headline(t("found.mixed"), detail, True)
    elif results.found_by == "neither":
        yield Headline(t("found.inherited"), t("found.inherited_detail"), True)


def beyond_total(results: Results) -> Iterator[Headline]:
    t, rows = results.words, results.tables[ATTRIBUTE_RELIABILITY]
    known = (row for row in rows if row.attribute in results.determined and row.beyond_total is not None)
    if not (shares := {row.attribute: row.beyond_total for row in known}):
        return
    most, clear = max(shares.values()), [name for name, share in shares.items() if share >= CLEARLY]
    size = "clearly" if clear else "little" if most >= A_LITTLE else "nothing"
    span = t.span(min(shares.values()), most)
    detail = t.sentences(
        t("found.beyond_detail", span=span), t(f"found.beyond_{size}_detail", attributes=clear)
    )
    yield Headline(t(f"found.beyond_{size}"), detail)


def cautions(results: Results, reader: str) -> Iterator[Headline]:
    """What a `class` or a `student` must know before reading their results."""
    t = results.words
    if results.attributes and not results.determined:
        yield Headline(t(f"found.{no_verdicts(results)}"), t(f"{reader}.marks_instead"), True)
    elif results.determined:
        doubts = [each.lead for each in weak_evidence(results)] + [t("found.poor_fit")] * results.fits_poorly
        if doubts:
            yield Headline(t.sentences(*doubts), t(f"{reader}.poor_fit"), True)
    if reader == "class" and (unsure := doubted(results)):
        yield Headline(t("found.doubted", attributes=unsure), t("class.doubted"), True)


def no_verdicts(results: Results) -> str:
    """Why no student has a verdict, as part of a catalogue's key."""
    if not results.attributes:
        return "no_qmatrix"
    if results.only_passages == [*results.attributes]:
        return "all_passages"
    if results.shown_by_answers == "skills":
        return "none_determined"
    return "mixed" if results.has_mixed_evidence else results.shown_by_answers


def _convergence(results: Results) -> Iterator[Headline]:
    if not all(fit.converged for fit in results.tables[DIAGNOSTIC_FIT] + results.tables[ABILITY_FIT]):
        yield Headline(results.words("found.unconverged"), results.words("found.unconverged_detail"), True)


def _mastery(results: Results) -> Iterator[Headline]:
    t = results.words
    known = [row for row in results.tables[ATTRIBUTE_MASTERY] if row.attribute in results.determined]
    if len(known) < 2:
        return
    least, *_, most = sorted(known, key=lambda row: row.mastery)
    top, bottom = results.names([most.attribute, least.attribute])
    lead = t("found.mastery", top=top, high=percent(most.mastery), bottom=bottom, low=percent(least.mastery))
    high, low = (t.span(row.mastery_low, row.mastery_high, 1) for row in (most, least))
    overlapping = [
        row.attribute for row in known if row is not least and row.mastery_low < least.mastery_high
    ]
    detail = t.sentences(
        t("found.mastery_detail", top=top, high=high, bottom=bottom, low=low),
        t("found.mastery_rivals", names=t.listing(results.names(overlapping)), bottom=bottom)
        if overlapping
        else None,
        t("found.mastery_partial") if results.undetermined else None,
    )
    yield _naming(results, lead, detail, most.attribute, least.attribute)


def _naming(results: Results, lead: str, detail: str, *attributes: str) -> Headline:
    """A headline about these attributes. It becomes a caution if any of them has a warning."""
    t, unsure = results.words, [name for name in attributes if name in doubted(results)]
    doubt = t("found.care", attributes=unsure) if unsure else None
    return Headline(lead, t.sentences(detail, doubt), bool(unsure))


def _order(results: Results) -> Iterator[Headline]:
    if len(results.determined) < 2:
        return
    t, profiles = results.words, results.profiles
    order = " → ".join(results.names(step.attribute for step in profiles.path))
    detail = t.sentences(
        t("found.order_detail", share=_share_on(results, profiles.path)),
        *(
            t("found.order_rival", share=_share_on(results, alternative))
            for alternative in profiles.alternatives[:1]
        ),
        _firmness(results),
    )
    is_forced = len(profiles.by_state) == len(profiles.path)
    yield Headline(
        t("found.order", order=order),
        t.sentences(
            t("found.order_forced") if is_forced else detail, *open_places(results), order_note(results)
        ),
    )


def open_places(results: Results) -> Iterator[str]:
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


def _share_on(results: Results, pathway: list[PathStep]) -> str:
    return percent(students_on(pathway) / results.n_students)


def _firmness(results: Results) -> str:
    t, doubtful = (
        results.words,
        results.names(step.attribute for step in results.profiles.path if not step.is_firm),
    )
    if len(doubtful) > MOST_NAMES:
        return t("found.order_tentative", n=len(doubtful), steps=len(results.determined))
    return t("found.order_doubt", names=t.listing(doubtful)) if doubtful else t("found.order_firm")


def _levels(results: Results) -> Iterator[Headline]:
    if not results.has_levels:
        return
    t, settings = results.words, results.study["levels"]
    shares = (
        t("found.level_share", name=results.levels[level].name, share=percent(share))
        for level, share in results.level_shares.items()
    )
    if results.boundaries:
        detail = t("found.levels_boundaries")
    else:
        detail = t("found.levels_given" if settings["cuts"] else "found.levels_derived")
    yield Headline(t("found.levels", shares=t.listing(shares)), detail)


def _next_step(results: Results) -> Iterator[Headline]:
    """The skill that most students should learn next, counted from their own reports."""
    t, read = results.words, results.tables.folder.read
    rows = (
        read(PATTERN_STATES)
        .select("next_attribute", share=read(PATTERNS)["weight"])
        .with_columns(pl.col("share") / pl.sum("share"))
    )
    shares = rows.filter(pl.col("next_attribute").is_in(results.determined)).group_by("next_attribute").sum()
    for name, share in shares.sort("share", "next_attribute").tail(1).rows():
        finished = percent(results.profiles.path[-1].profile.students / results.n_students)
        detail = t(
            "found.next_detail_partial" if results.undetermined else "found.next_detail", share=finished
        )
        yield _naming(results, t("found.next", name=t.skill(name), share=percent(share)), detail, name)


def _only_passages(results: Results) -> Iterator[Headline]:
    t, names = results.words, results.only_passages
    if names and no_verdicts(results) != "all_passages":
        yield Headline(t("found.passages", attributes=names), t("found.passages_detail"), True)


def _undetermined(results: Results) -> Iterator[Headline]:
    t = results.words
    if unknown := [name for name in results.undetermined if name not in results.only_passages]:
        lead = t("found.undetermined", names=t.listing(results.names(unknown)))
        yield Headline(lead, t("found.undetermined_detail", n=len(unknown)), True)


def _doubted(results: Results) -> Iterator[Headline]:
    if unsure := doubted(results):
        yield Headline(
            results.words("found.doubted", attributes=unsure), results.words("found.doubted_detail"), True
        )


def _hierarchy(results: Results) -> Iterator[Headline]:
    t = results.words
    if results.tables[AHM_SUMMARY]:
        verdicts = [test.is_supported for test in results.tables[HIERARCHY_TESTS] if test.source == "stated"]
        verdict = verdicts[0] if verdicts else None
        lead = {True: "supported", False: "unsupported", None: "untested"}[verdict]
        yield Headline(t(f"found.hierarchy_{lead}"), t("found.hierarchy_detail"), verdict is False)


def _trust(results: Results) -> Iterator[Headline]:
    t, tables = results.words, results.tables
    fit = next((row for row in tables[ABSOLUTE_FIT] if row.model == "diagnostic"), None)
    accuracies = [
        row.accuracy for row in tables[ATTRIBUTE_RELIABILITY] if row.attribute in results.determined
    ]
    if fit is None or not accuracies:
        return
    whole = t("found.trust_detail", share=percent(tables[RELIABILITY][0].state_accuracy))
    span = t.span(min(accuracies), max(accuracies))
    misfits = results.fits_poorly
    verdict = "found.fit_poor" if misfits else "found.fit_good"
    detail = t.sentences(None if results.undetermined else whole, None if fit.srmsr is None else t(verdict))
    yield Headline(t("found.trust", span=span), detail, misfits)
