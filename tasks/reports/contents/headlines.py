"""The cohort's main findings in plain words, and the doubts that bear on all of them."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from tasks.reports.contents.caveats import UNMIXED, skill_caveats
from tasks.reports.contents.order import order_finding
from tasks.reports.contents.results import Results
from tasks.runtime.stored import StoredRow
from tasks.wording.sentences import percent
from warehouse.schema.ahm import AHM_SUMMARY
from warehouse.schema.diagnoses import PATTERN_STATES
from warehouse.schema.hierarchy import HIERARCHY_TESTS
from warehouse.schema.inputs import PATTERNS
from warehouse.schema.models import ABILITY_FIT, DIAGNOSTIC_FIT
from warehouse.schema.runs import FINDINGS
from warehouse.schema.statistics import ABSOLUTE_FIT, ATTRIBUTE_RELIABILITY, RELIABILITY

# Of `beyond_total`: the least that is more than "almost nothing", and than "a little". By judgement
A_LITTLE, CLEARLY = 0.03, 0.10
RELIABLE_FOR_ONE = 0.80  # the conventional least alpha for a decision about one student


@dataclass(frozen=True)
class Headline:
    lead: str
    detail: str
    is_caution: bool = False


def doubts(results: Results) -> list[Headline]:
    """What casts doubt on every result, and so comes before them all."""
    return [*model_doubts(results), *_low_reliability(results)]


def model_doubts(results: Results) -> list[Headline]:
    """Those of the doubts that bear on the cohort's figures, and not only on single students'."""
    of_verdicts = (_poor_fit, _weak_evidence, _contradicted) if results.determined else ()
    return [each for find in (_convergence, *of_verdicts) for each in find(results)]


def headlines(results: Results) -> list[Headline]:
    of_skills = (_mastery, only_passages, _undetermined, _doubted, beyond_total, order)
    with_verdicts = (*of_skills, _levels, _next_step, _hierarchy, _trust)
    finders = with_verdicts if results.determined else (without_verdicts, only_passages, _levels)
    return [headline for find in finders for headline in find(results)]


def cautions(results: Results, reader: str) -> Iterator[Headline]:
    """What a `class` or a `student` must know before reading their results."""
    t = results.words
    if results.attributes and not results.determined:
        yield Headline(t(f"found.{no_verdicts(results)}"), t(f"{reader}.marks_instead"), True)
    elif results.determined and (
        leads := [each.lead for each in (*_weak_evidence(results), *_poor_fit(results))]
    ):
        yield Headline(t.sentences(*leads), t(f"{reader}.poor_fit"), True)
    if reader == "class":
        yield from (Headline(each.lead, t("class.doubted"), True) for each in _doubted(results))


def _convergence(results: Results) -> Iterator[Headline]:
    """A caution if a fit did not converge. A chain that did not mix has a finding of its own instead."""
    tables = results.tables
    is_unmixed = any(row.code == UNMIXED for row in tables[FINDINGS])
    fits = tables[ABILITY_FIT] + (tables[DIAGNOSTIC_FIT] if results.determined and not is_unmixed else [])
    if not all(fit.converged for fit in fits):
        yield Headline(results.words("found.unconverged"), results.words("found.unconverged_detail"), True)


def _poor_fit(results: Results) -> Iterator[Headline]:
    if results.fits_poorly:
        yield Headline(results.words("found.poor_fit"), results.words("found.poor_fit_detail"), True)


def _weak_evidence(results: Results) -> Iterator[Headline]:
    """A caution on verdicts that the two tests of the skills do not both support."""
    t = results.words
    if results.has_mixed_evidence:
        detail = t.sentences(t(f"found.only_{results.found_by}"), t("found.mixed_care"))
        yield Headline(t("found.mixed"), detail, True)
    elif results.found_by == "neither":
        yield Headline(t("found.inherited"), t("found.inherited_detail"), True)


def _stated_hierarchy_test(results: Results) -> StoredRow | None:
    return next((test for test in results.tables[HIERARCHY_TESTS] if test.source == "stated"), None)


def _contradicted(results: Results) -> Iterator[Headline]:
    t, test = results.words, _stated_hierarchy_test(results)
    if test and test.is_supported is False:
        yield Headline(t("found.hierarchy_unsupported"), t("found.outside", share=test.outside), True)


def _low_reliability(results: Results) -> Iterator[Headline]:
    t = results.words
    for alpha in (row.cronbach_alpha for row in results.tables[RELIABILITY]):
        if alpha is not None and round(alpha, 2) < RELIABLE_FOR_ONE:
            detail = t("found.unreliable_detail", alpha=alpha, limit=RELIABLE_FOR_ONE)
            yield Headline(t("found.unreliable"), detail, True)


def no_verdicts(results: Results) -> str:
    """Why no student has a verdict, as part of a catalogue's key."""
    if not results.attributes:
        return "no_qmatrix"
    if results.only_passages == [*results.attributes]:
        return "all_passages"
    if results.shown_by_answers == "skills":
        return "none_determined"
    return "mixed" if results.has_mixed_evidence else results.shown_by_answers


def without_verdicts(results: Results) -> Iterator[Headline]:
    t, why = results.words, no_verdicts(results)
    detail = t.sentences(
        t(f"found.only_{results.found_by}") if why == "mixed" else None, t(f"found.{why}_detail")
    )
    yield Headline(t(f"found.{why}"), detail, bool(results.attributes))


def _mastery(results: Results) -> Iterator[Headline]:
    """Names the strongest and the weakest skill, if their intervals do not overlap."""
    t, known = results.words, results.by_mastery
    if len(known) < 2:
        return
    least, *between, most = known
    shares = {"high": percent(most.mastery), "low": percent(least.mastery)}
    partial = t("found.mastery_partial") if results.undetermined else None
    if most.mastery_low < least.mastery_high:
        yield Headline(t("found.mastery_close", **shares), t.sentences(t("found.mastery_overlap"), partial))
        return
    top, bottom = results.names([most.attribute, least.attribute])
    high, low = (t.span(row.mastery_low, row.mastery_high, 1) for row in (most, least))
    as_weak = results.names(row.attribute for row in between if row.mastery_low < least.mastery_high)
    as_strong = results.names(row.attribute for row in between[::-1] if row.mastery_high > most.mastery_low)
    detail = t.sentences(
        t("found.mastery_detail", top=top, high=high, bottom=bottom, low=low),
        t("found.mastery_peers", names=as_strong, top=top) if as_strong else None,
        t("found.mastery_rivals", names=as_weak, bottom=bottom) if as_weak else None,
        partial,
    )
    yield Headline(t("found.mastery", top=top, bottom=bottom, **shares), detail)


def only_passages(results: Results) -> Iterator[Headline]:
    t, names = results.words, results.only_passages
    if names and no_verdicts(results) != "all_passages":
        yield Headline(t("found.passages", attributes=names), t("found.passages_detail"), True)


def _undetermined(results: Results) -> Iterator[Headline]:
    t = results.words
    if unknown := [name for name in results.undetermined if name not in results.only_passages]:
        lead = t("found.undetermined", names=results.names(unknown))
        yield Headline(lead, t("found.undetermined_detail", n=len(unknown)), True)


def _doubted(results: Results) -> Iterator[Headline]:
    t, warned = results.words, skill_caveats(results)
    ranked = sorted(results.tables[ATTRIBUTE_RELIABILITY], key=lambda row: row.accuracy)
    if unsure := [row.attribute for row in ranked if row.attribute in warned]:
        yield Headline(t("found.doubted", attributes=unsure), t("found.doubted_detail", n=len(unsure)), True)


def _added_shares(results: Results) -> dict[str, float]:
    """Each determined skill's `beyond_total`, the largest first."""
    rows = (row for row in results.tables[ATTRIBUTE_RELIABILITY] if row.attribute in results.determined)
    known = ((row.attribute, row.beyond_total) for row in rows if row.beyond_total is not None)
    return dict(sorted(known, key=lambda entry: -entry[1]))


def skills_add(results: Results) -> str | None:
    """How much the skills tell beyond the total score: `nothing`, `little` or `clearly`, if it is known."""
    if (most := max(_added_shares(results).values(), default=None)) is None:
        return None
    return "clearly" if most >= CLEARLY else "little" if most >= A_LITTLE else "nothing"


def beyond_total(results: Results) -> Iterator[Headline]:
    t, shares = results.words, _added_shares(results)
    if size := skills_add(results):
        clear = [name for name, share in shares.items() if share >= CLEARLY]
        span = t.span(min(shares.values()), max(shares.values()))
        detail = t.sentences(
            t("found.beyond_detail", span=span), t(f"found.beyond_{size}_detail", attributes=clear)
        )
        yield Headline(t(f"found.beyond_{size}"), detail)


def order(results: Results) -> Iterator[Headline]:
    if len(results.determined) > 1:
        yield Headline(*order_finding(results))


def _levels(results: Results) -> Iterator[Headline]:
    if not results.has_levels:
        return
    t = results.words
    shares = (
        t("found.level_share", name=results.levels[level].name, share=percent(share))
        for level, share in results.level_shares.items()
    )
    source = "boundaries" if results.boundaries else "given" if results.study["levels"]["cuts"] else "derived"
    accuracies = [level.accuracy for level in results.levels.values() if level.accuracy is not None]
    is_estimated = len(accuracies) > 1 and not results.boundaries
    detail = t.sentences(
        t(f"found.levels_{source}"),
        t("found.levels_right", span=t.span(min(accuracies), max(accuracies))) if is_estimated else None,
    )
    yield Headline(t("found.levels", shares=t.listing(shares)), detail)


def _next_step(results: Results) -> Iterator[Headline]:
    """The skill that most students are told to learn next, if its place in the order is firm."""
    t, read = results.words, results.tables.folder.read
    weights = read(PATTERNS)["weight"]
    rows = read(PATTERN_STATES).select("next_attribute", share=weights / weights.sum())
    shares = rows.filter(pl.col("next_attribute").is_in(results.determined)).group_by("next_attribute").sum()
    for name, share in shares.sort("share", "next_attribute").tail(1).rows():
        if name in results.firmly_placed:
            finished = percent(results.profiles.path[-1].profile.students / results.n_students)
            key = "found.next_detail_partial" if results.undetermined else "found.next_detail"
            yield Headline(t("found.next", name=t.skill(name), share=percent(share)), t(key, share=finished))


def _hierarchy(results: Results) -> Iterator[Headline]:
    t, test = results.words, _stated_hierarchy_test(results)
    is_supported = test and test.is_supported
    if results.tables[AHM_SUMMARY] and is_supported is not False:
        lead = "found.hierarchy_supported" if is_supported else "found.hierarchy_untested"
        yield Headline(t(lead), t("found.hierarchy_detail"))


def _trust(results: Results) -> Iterator[Headline]:
    t, tables = results.words, results.tables
    rows = tables[ATTRIBUTE_RELIABILITY]
    if not (accuracies := [row.accuracy for row in rows if row.attribute in results.determined]):
        return
    is_judged = any(row.model == "diagnostic" and row.srmsr is not None for row in tables[ABSOLUTE_FIT])
    fit = (
        "found.fit_in_part"
        if any(row.code.startswith("fit.") for row in tables[FINDINGS])
        else "found.fit_good"
    )
    detail = t.sentences(
        None
        if results.undetermined
        else t("found.trust_detail", share=percent(tables[RELIABILITY][0].state_accuracy)),
        t(fit) if is_judged and not results.fits_poorly else None,
    )
    yield Headline(t("found.trust", span=t.span(min(accuracies), max(accuracies))), detail)
