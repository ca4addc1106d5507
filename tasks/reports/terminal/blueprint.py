"""A hierarchy's blueprint and matrices, as text for test developers.

Attributes go by their headings, as in the files that the reader will edit. Where the engine refuses a
hierarchy, its error passes through.
"""

from collections.abc import Iterator, Sequence

from cdm_engine import QMatrix
from cdm_engine.hierarchy import Combination, Hierarchy, blueprint
from tasks.wording.sentences import Words
from warehouse.readers.names import listing

MOST_LINES = 60
t = Words("en")


def describe(hierarchy: Hierarchy, qmatrix: QMatrix | None) -> str:
    plan = blueprint(hierarchy, qmatrix)
    kinds = sorted(plan.combinations, key=lambda each: (-len(each.attributes), each.state), reverse=True)
    lines = [
        t("terminal.blueprint.attributes", names=t.listing(hierarchy.attributes)),
        t("terminal.blueprint.sizes", states=len(hierarchy.states), kinds=len(kinds)),
        *_section("essential", [_combination(each, qmatrix) for each in kinds if each.is_essential]),
    ]
    if qmatrix:
        omissions = plan.omissions.items()
        lines += _section("lacking", [_combination(each, None) for each in plan.lacking])
        lines += _section("omissions", [_omission(item, names) for item, names in omissions])
        lines += _section("lookalikes", list(map(listing, plan.equivalent_states)))
    lines += _section("further", [_combination(each, qmatrix) for each in kinds if not each.is_essential])
    return "\n".join(lines)


def _combination(combination: Combination, qmatrix: QMatrix | None) -> str:
    count = f"{t('terminal.blueprint.items', n=combination.items):>9}  " if qmatrix else ""
    return f"{combination.state}  {count}{' + '.join(combination.attributes)}"


def _omission(item: str, attributes: Sequence[str]) -> str:
    return t("terminal.blueprint.omits", item=item, names=t.listing(attributes))


def _section(title: str, lines: Sequence[str]) -> Iterator[str]:
    yield "\n" + t("terminal.blueprint.heading", title=t(f"terminal.blueprint.{title}"), n=len(lines))
    yield from (f"  {line}" for line in lines[:MOST_LINES])
    if len(lines) > MOST_LINES:
        yield "  " + t("terminal.blueprint.more", n=len(lines) - MOST_LINES)
