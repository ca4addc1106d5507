"""How many students two runs of one cohort treat differently."""

from tasks.products.differences import COUNTS, DIFFERENCES, UNSHARED, connect
from tasks.reports.contents.results import skill_names
from tasks.wording.sentences import Words, number
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse


def describe(warehouse: Warehouse, old: RunEntry, new: RunEntry) -> str:
    with connect(warehouse, old, new) as connection:
        counts = zip(DIFFERENCES, connection.sql(COUNTS).fetchall()[0], strict=True)
        unshared = [name for (name,) in connection.sql(UNSHARED).fetchall()]
        t = Words("en", skill_names(warehouse, [old, new]) if unshared else {})
    lines = [t("terminal.differences.headline", exam=new.exam, year=new.year, old=old.run_id, new=new.run_id)]
    lines += [f"  {t(f'terminal.differences.{name}'):<22}{number(count):>10}" for name, count in counts]
    if unshared:
        lines.append(t("terminal.differences.unshared", attributes=unshared))
    return "\n".join(lines)
