"""Sampling weights, in whichever way their digits are grouped."""

from warehouse.readers.staging import Staging

LIGHTEST, HEAVIEST = 1e-9, 1e12
# In 1,234.5 and 1.234,5 the last mark is the decimal one.
UNGROUPED = r"""
    case when regexp_full_match(text, '\d{1,3}(,\d{3})+\.\d+') then replace(text, ',', '')
    when regexp_full_match(text, '\d{1,3}(\.\d{3})+,\d+') then replace(text, '.', '')
    else regexp_replace(text, '[ \x{202f}''](\d{3})', '\1', 'g') end
"""


def read_weights(staging: Staging) -> None:
    """Defines the macro `weight_of`, drops the students of weight zero, and notes faulty weights."""
    column, decimal = staging.settings.weight, staging.settings.decimal
    if not column:
        return
    digits = {".": "replace(text, ',', '')", ",": "replace(text, '.', '')", None: UNGROUPED}[decimal]
    is_weight = f"coalesce(number_in(weight) between {LIGHTEST} and {HEAVIEST}, false)"
    staging.db.execute(f"""
        create macro number_in(text) as try_cast(replace({digits}, ',', '.') as double);
        create macro weight_of(weight) as if({is_weight}, number_in(weight), 1);
        delete from sat where number_in(weight) = 0
    """)
    weights = "select file, row, coalesce(weight, '') from sat"
    staging.note("bad_weights", column, "is not a positive number", f"{weights} where not {is_weight}")
    for mark in ",.":
        is_grouped = rf"regexp_full_match(weight, '[1-9]\d{{0,2}}([{mark}]\d{{3}})+([^{mark}0-9]\d+)?')"
        if decimal is None and _may_group_thousands(staging, mark):
            problem = "may have a decimal mark or a thousands separator"
            staging.note("bad_weights", column, problem, f"{weights} where contains(weight, '{mark}')")
        elif decimal not in (None, mark):
            misplaced = f"{weights} where contains(weight, '{mark}') and not {is_grouped}"
            staging.note("bad_weights", column, "has another decimal mark than `decimal`", misplaced)


def _may_group_thousands(staging: Staging, mark: str) -> bool:
    """True of 1,234 among weights such as 987 or 17.5, and not among those such as 17,4682."""
    grouped = rf"regexp_full_match(weight, '[1-9]\d{{0,2}}[{mark}]\d{{3}}')"
    marked = f"contains(weight, '{mark}')"
    larger = "number_in(weight) >= 100 or regexp_matches(weight, '[.,]')"
    query = (
        f"select bool_and({grouped}) filter ({marked}) and bool_or({larger}) filter (not {marked}) from sat"
    )
    return bool(staging.one(query))
