"""The findings that the reports of growth begin with, in plain words."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from tasks.reports.contents.growth import DIRECTION, GrowthResults, is_contradicted
from tasks.reports.contents.headlines import Headline, cautions
from tasks.reports.contents.pairs import direction
from tasks.runtime.stored import StoredRow, grouped
from tasks.wording.sentences import LONGEST_LIST, number, points
from warehouse.schema import growth as schema

NOTABLE_GAP = 0.05  # between the shares of marks of leavers and stayers, to earn a caution; by judgement


def headlines(growth: GrowthResults) -> list[Headline]:
    changes = [_change(growth, *pair, rows) for pair, rows in growth.measured.items()]
    findings = [*_ability(growth), *changes, *unmeasured(growth), *doubts(growth), *_pathway(growth)]
    return [*findings, *_groups(growth), _matched(growth), *_leavers(growth), *_drift(growth)]


def unmeasured(growth: GrowthResults) -> list[Headline]:
    """What cannot be measured at all between some sittings: the ability, the skills, or either."""
    t, missing = growth.words, dict[str, dict[tuple[str, str], list[StoredRow]]]()
    rows = (row for row in growth.tables[schema.ABILITY_GROWTH] if not row.grouped_by)
    abilities = grouped(rows, lambda row: (row.from_sitting, row.to_sitting))
    for pair in pairwise(growth.sittings):
        lacking = [row for row in abilities.get(pair, []) if row.change is None]
        skills = [] if pair in growth.measured else growth.intervals.get(pair, [])
        if pair not in growth.measured and (lacking or not abilities):
            missing.setdefault("any", {})[pair] = lacking or skills
        elif lacking or skills:
            missing.setdefault("ability" if lacking else "skills", {})[pair] = lacking or skills
    headlines = []
    for kind, pairs in missing.items():
        is_all = len(pairs) == len(growth.sittings) - 1
        spans = [(growth.sittings[0], growth.sittings[-1])] if is_all else list(pairs)
        lead = t(f"growth.no_{kind}", spans=[t("growth.span", earlier=a, later=b) for a, b in spans])
        why = growth.reasons([row for own in pairs.values() for row in own])
        headlines.append(Headline(lead, t.sentences(*why), kind == "any"))
    return headlines


def doubts(growth: GrowthResults) -> list[Headline]:
    """A sitting's doubts about its skills bear on their growth too."""
    judged = (run for run in growth.runs if growth.measured and run.determined)
    leads = dict.fromkeys(each.lead for run in judged for each in cautions(run, "student"))
    caution = Headline(growth.words.sentences(*leads), growth.words("growth.doubted_skills"), True)
    return [caution] if leads else []


def _ability(growth: GrowthResults) -> Iterator[Headline]:
    """One claim, from the first sitting to the last. A broken chain has one for each of its links."""
    t, fit, steps = growth.words, growth.fit, growth.abilities.get(None, [])
    if fit.ability_change is None:
        spans = [(r.from_sitting, r.to_sitting, r.change, r.change_low, r.change_high) for r in steps]
    else:
        whole = fit.ability_change, fit.ability_change_low, fit.ability_change_high
        spans = [(fit.from_sitting, fit.to_sitting, *whole)]
    for earlier, later, change, low, high in spans:
        kind = direction(low, high)
        lead = t(f"growth.ability_{kind}", earlier=earlier, later=later, size=number(abs(change), 2))
        parts = [
            t("growth.ability_step", earlier=r.from_sitting, later=r.to_sitting, size=growth.size(r))
            for r in steps
            if len(steps) > len(spans)
        ]
        detail = t("growth.ability_detail", low=number(low, 2, "+"), high=number(high, 2, "+"))
        students = _students(growth) if later == steps[-1].to_sitting else None
        yield Headline(lead, t.sentences(detail, *parts, students))


def _students(growth: GrowthResults) -> str:
    """How many students' own answers show a change, between the last two sittings that are linked."""
    last = growth.abilities[None][-1]
    pair = {"from_sitting": last.from_sitting, "to_sitting": last.to_sitting}
    rows = growth.tables.folder.read(schema.STUDENT_ABILITY_GROWTH).filter(**pair)
    counts = Counter(dict(rows.group_by(DIRECTION).len().rows()))
    return growth.words(
        "growth.ability_students", **pair, students=rows.height, rose=counts["rose"], fell=counts["fell"]
    )


def _groups(growth: GrowthResults) -> Iterator[Headline]:
    t = growth.words
    for column, rows in ((column, rows) for column, rows in growth.abilities.items() if column):
        last = max(rows, key=lambda row: growth.sittings.index(row.to_sitting))
        latest = [row for row in rows if row.to_sitting == last.to_sitting]
        if len(latest) <= LONGEST_LIST:
            detail = [
                t("growth.group_size", name=row.group_name or t("page.no_group"), size=growth.size(row))
                for row in latest
            ]
        else:
            rose, fell = sum(r.change_low > 0 for r in latest), sum(r.change_high < 0 for r in latest)
            detail = [t("growth.groups_counted", groups=len(latest), rose=rose, fell=fell)]
        lead = t("growth.by_group", column=column, earlier=last.from_sitting, later=last.to_sitting)
        yield Headline(lead, t.sentences(*detail, growth.unlisted(column)))


def _change(growth: GrowthResults, earlier: str, later: str, rows: list[StoredRow]) -> Headline:
    t, by_direction = growth.words, grouped(rows, lambda row: row.direction)

    def named(row: StoredRow) -> str:
        name = t.skill(row.attribute)
        return name if row.direction == "unclear" else t("growth.sized", name=name, change=points(row.change))

    kinds = [kind for kind in ("growth", "decline", "unclear") if kind in by_direction]
    detail = [t(f"growth.detail_{kind}", names=list(map(named, by_direction[kind]))) for kind in kinds]
    lead = t(f"growth.lead_{kinds[0]}", earlier=earlier, later=later, n=len(by_direction[kinds[0]]))
    return Headline(lead, t.sentences(*detail, *growth.reasons(growth.intervals[earlier, later])))


def _pathway(growth: GrowthResults) -> Iterator[Headline]:
    t, steps = growth.words, growth.tables[schema.PATHWAY_TESTS]
    if not (tested := [row for row in steps if row.comes_first != "assumed"]):
        return
    borne_out = sum(row.comes_first == "confirmed" and row.helps != "contradicted" for row in tested)
    against = [row for row in tested if is_contradicted(row)]
    kind = "against" if against else "all" if borne_out == len(tested) else "some" if borne_out else "open"
    lead = t(f"growth.path_{kind}", count=len(against) or borne_out, n=len(tested))
    yield Headline(lead, t.sentences(*(_step(growth, row) for row in against or tested)), bool(against))


def _step(growth: GrowthResults, row: StoredRow) -> str:
    t, names = growth.words, {"earlier": row.earlier, "later": row.later}
    order = t(f"growth.first_{row.comes_first}", **names, share=row.in_order)
    return t.sentences(order, t(f"growth.helps_{row.helps}", **names, yes=row.gain_with, no=row.gain_without))


def _matched(growth: GrowthResults) -> Headline:
    t, (first, *later) = growth.words, growth.tables[schema.GROWTH_SITTINGS]
    lead = t("growth.followed", students=growth.fit.students, sittings=len(later) + 1)
    if all(row.students == growth.fit.students for row in (first, *later)):
        return Headline(lead, t("growth.all_sat"))
    detail = [t("growth.matched", sitting=r.sitting, matched=r.matched, students=r.students) for r in later]
    return Headline(
        lead, t.sentences(t("growth.began", sitting=first.sitting, students=first.students), *detail)
    )


def _leavers(growth: GrowthResults) -> Iterator[Headline]:
    t = growth.words
    for row in (row for row in growth.tables[schema.GROWTH_SITTINGS] if row.leavers_score is not None):
        differs = abs(row.leavers_score - row.stayers_score) >= NOTABLE_GAP
        scores = t("growth.leavers_scores", left=row.leavers_score, stayed=row.stayers_score)
        detail = t.sentences(scores, t("growth.leavers_differ") if differs else None)
        yield Headline(t("growth.leavers", n=row.leavers, sitting=row.sitting), detail, differs)


def _drift(growth: GrowthResults) -> Iterator[Headline]:
    t = growth.words
    if drifted := [row.item for row in growth.tables[schema.GROWTH_ANCHORS] if row.has_drifted]:
        yield Headline(
            t("growth.drifted", items=list(dict.fromkeys(drifted))), t("growth.drifted_detail"), True
        )
