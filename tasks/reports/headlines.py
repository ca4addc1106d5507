"""The cohort's main findings, in plain words. Each says how sure it is."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from tasks.reports.results import Results, Step
from tasks.reports.wording import number, percent
from warehouse.schema.ahm import AHM_SUMMARY
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY
from warehouse.schema.hierarchy import HIERARCHY_TESTS
from warehouse.schema.models import ABILITY_FIT, DIAGNOSTIC_FIT
from warehouse.schema.statistics import ABSOLUTE_FIT, ATTRIBUTE_RELIABILITY, RELIABILITY

GOOD_SRMSR = 0.05
MOST_NAMES = 4


@dataclass(frozen=True)
class Headline:
    lead: str
    detail: str
    is_caution: bool = False


def headlines(results: Results) -> list[Headline]:
    finders = (_convergence, _mastery, _order, _levels, _next_step, _undetermined, _hierarchy, _trust)
    return [headline for find in finders for headline in find(results)]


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
    rivals = [row.attribute for row in known if row is not least and row.mastery_low < least.mastery_high]
    detail = t.sentences(
        t("found.mastery_detail", top=top, high=high, bottom=bottom, low=low),
        t("found.mastery_rivals", names=t.listing(results.names(rivals)), bottom=bottom) if rivals else None,
        t("found.mastery_partial") if results.undetermined else None,
    )
    yield Headline(lead, detail)


def _order(results: Results) -> Iterator[Headline]:
    if len(results.attributes) < 2:
        return
    t, rival = results.words, results.pathway(2)
    order = " → ".join(results.names(step.attribute for step in results.path[1:]))
    detail = t.sentences(
        t("found.order_detail", share=_share_on(results, results.path)),
        t("found.order_rival", share=_share_on(results, rival)) if rival else None,
        _firmness(results),
    )
    is_forced = len(results.states) == len(results.path) > 2
    yield Headline(t("found.order", order=order), t("found.order_forced") if is_forced else detail)


def _share_on(results: Results, pathway: list[Step]) -> str:
    return percent(sum(step.students for step in pathway) / results.n_students)


def _firmness(results: Results) -> str:
    t, doubtful = results.words, results.names(step.attribute for step in results.uncertain_steps)
    if len(doubtful) > MOST_NAMES:
        return t("found.order_tentative", n=len(doubtful), steps=len(results.attributes))
    return t("found.order_doubt", names=t.listing(doubtful)) if doubtful else t("found.order_firm")


def _levels(results: Results) -> Iterator[Headline]:
    t, levels = results.words, results.levels.values()
    total = sum(level.students for level in levels)
    shares = (t("found.level_share", name=each.name, share=percent(each.students / total)) for each in levels)
    source = "found.levels_given" if results.study["levels"]["cuts"] else "found.levels_derived"
    yield Headline(t("found.levels", shares=t.listing(shares)), t.sentences(t(source), t("found.levels_own")))


def _next_step(results: Results) -> Iterator[Headline]:
    t, shares = results.words, defaultdict[str | None, float](float)
    for state in results.states.values():
        shares[state.next_attribute] += state.students / results.n_students
    if results.determined:
        name = max(results.determined, key=shares.__getitem__)
        lead = t("found.next", name=results.attributes[name].name, share=percent(shares[name]))
        yield Headline(lead, t("found.next_detail", share=percent(shares[None])))


def _undetermined(results: Results) -> Iterator[Headline]:
    t = results.words
    if unknown := results.undetermined:
        lead = t("found.undetermined", names=t.listing(results.names(unknown)))
        yield Headline(lead, t("found.undetermined_detail", n=len(unknown)), True)


def _hierarchy(results: Results) -> Iterator[Headline]:
    t = results.words
    for summary in results.tables[AHM_SUMMARY]:
        verdicts = [test.is_supported for test in results.tables[HIERARCHY_TESTS] if test.source == "stated"]
        verdict = verdicts[0] if verdicts else None
        lead = {True: "supported", False: "unsupported", None: "untested"}[verdict]
        detail = t("found.hci", mean=number(summary.mean_hci, 2), predicted=number(summary.predicted_hci, 2))
        yield Headline(t(f"found.hierarchy_{lead}"), detail, verdict is False)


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
    misfits = fit.srmsr is not None and fit.srmsr > GOOD_SRMSR
    verdict = "found.fit_poor" if misfits else "found.fit_good"
    detail = t.sentences(
        None if results.undetermined else whole,
        None if fit.srmsr is None else t(verdict, srmsr=number(fit.srmsr, 3), limit=GOOD_SRMSR),
    )
    yield Headline(t("found.trust", span=span), detail, misfits)
