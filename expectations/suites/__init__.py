"""The gate's suites. A failed `error` rejects the load; a failed `warning` is published as a finding.

The rules' bounds are set by judgement. docs/methods.md#screening gives how often they stop a clean cohort.
"""

from expectations.suites import cohort, items, keys, parts, rows

SUITES = {
    "rows": rows.RULES,
    "cohort": (*cohort.BLANK_RULES, *cohort.COHORT_RULES),
    "items": items.ITEM_RULES,
    "attributes": items.ATTRIBUTE_RULES,
    "booklets": keys.BOOKLET_RULES,
    "keys": keys.KEY_RULES,
    "parts": parts.PART_RULES,
    "pages": parts.PAGE_RULES,
    "years": cohort.YEAR_RULES,
}
