"""The gate's suites. A failed `error` rejects the load; a failed `warning` is published as a finding."""

from expectations.suites import cohort, items, keys, rows

SUITES = {
    "rows": rows.RULES,
    "cohort": cohort.RULES,
    "items": items.ITEM_RULES,
    "attributes": items.ATTRIBUTE_RULES,
    "booklets": keys.BOOKLET_RULES,
    "keys": keys.KEY_RULES,
    "years": cohort.YEAR_RULES,
}
