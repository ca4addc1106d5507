"""The gate's suites. A failed `error` rejects the load; a failed `warning` is published as a finding."""

from expectations.runner import Rule


def _none(name: str, message: str) -> Rule:
    return Rule(name, name, message.replace("{n}", f"{{{name}:,}}"), high=0)


def _unless(name: str) -> str:
    return f' If you have checked that all is well, set `accept = ["{name}"]` in the study file.'


ROW_RULES = (
    _none(
        "ragged_rows",
        "Rows that are cut short or do not fit the header: {n}. Export the file again, or remove any notes "
        "under the table.",
    ),
    _none(
        "bad_cells",
        "Cells that are neither an answer nor a known code: {n}. If a code means that there is no answer, "
        "add it to `omitted`, `not_reached` or `missing` in the study file. Letters need a key (--key), "
        "unusual ones `options`, and partial credit `correct_from` and `max_score`.",
    ),
    _none("empty_ids", "Rows with answers and no id: {n}. Fill in the ids, or remove the rows."),
    _none(
        "repeated_ids",
        "Rows that repeat an earlier row's id: {n}. Remove them, or set `id` in the study file to a column "
        "that is unique. If students sat more than once, set `sitting_column` and `sitting`.",
    ),
    _none("not_students", "Rows that hold a key or totals: {n}. Remove them, and give a key with --key."),
    _none("rounded_ids", "Ids that a spreadsheet has rounded: {n}. Export the file again with ids as text."),
    _none(
        "bad_weights",
        "Weights that are not plainly positive numbers: {n}. Correct them, or set `decimal` in the study "
        'file to "." or ",".',
    ),
    _none("empty_sittings", "Rows that do not say which sitting they are from: {n}. Fill it in."),
    _none("unknown_booklets", "Rows whose booklet the key lacks: {n}. Add the booklet to the key."),
    _none(
        "string_lengths",
        "Answer strings that are not as long as their key: {n}. Each needs one character per item in the "
        "key, with a space or a full stop for a blank.",
    ),
    _none(
        "stray_answers",
        "Answers that repeat another or misspell their item: {n}. Keep one per student and item.",
    ),
)

COHORT_RULES = (
    Rule("has_students", "students", "No student has any answer.", low=1),
    Rule(
        "items_present",
        "absent_items",
        "The Q-matrix has items that the responses lack: {absent_names}. Correct the names, or list the "
        "items under `annulled` in the study file.",
        high=0,
    ),
    Rule(
        "blanks_settled",
        "blank_share",
        "{blank_share:.0%} of the cells are blank, and not in the blocks of a booklet design. Set `blank` "
        'in the study file: "missing" if those items were not given, "wrong" if they were skipped.',
        high=0.4,
    ),
    Rule(
        "few_blanks",
        "blank_share",
        "{blank_share:.0%} of the cells are blank. On a single form they count as wrong: if those items "
        'were not given, set `blank = "missing"`.',
        "warning",
        high=0.1,
    ),
    Rule(
        "no_blank_blocks",
        "block_share",
        "{block_share:.1%} of the students left the same whole block of items blank. On a single form blanks "
        'count as wrong: if they had a shorter form or missed a session, set `blank = "missing"`.',
        "warning",
        high=0.01,
    ),
    Rule(
        "scores_above_chance",
        "above_chance",
        "The scores look like chance: {score:.0%} are right, and the mean item-rest correlation is "
        "{correlation:.2f}. They may have been marked with a wrong or shifted key."
        + _unless("scores_above_chance"),
        low=0,
    ),
    Rule(
        "items_agree",
        "correlation",
        "The items hardly agree with each other (mean item-rest correlation {correlation:.2f}), so a "
        "diagnosis from them is mostly noise.",
        "warning",
        low=0.05,
    ),
    Rule(
        "zero_scores",
        "excess_zeros",
        "{zeros:,} students have every answer wrong, though at most {neighbours:,} score 1, or 2. "
        "If they are absentees filled in with zeros, they lower every result: make their cells blank.",
        "warning",
        high=4,
    ),
    Rule(
        "single_answers",
        "single_answers",
        "Students who answered only one item: {single_answers:,}. They are kept, on little evidence.",
        "warning",
        high=0,
    ),
    Rule(
        "enough_students",
        "students_per_parameter",
        "There are {students:,} students for a model of up to {parameters:,} parameters. That is too few for "
        "stable estimates: treat the knowledge states, pathways and levels as tentative.",
        "warning",
        low=2,
    ),
)

ITEM_RULES = (
    Rule(
        "item_has_attribute",
        "requires",
        "{subject} requires no attribute: its row in the Q-matrix is all zeros. Mark what it requires, or "
        "list it under `annulled` in the study file.",
        low=1,
    ),
    Rule(
        "single_marks",
        "double_share",
        "{double_share:.0%} of the answers to {subject} mark several options, and would be double marks. "
        "If it asks for several, write its key as AC: A,C and A|C accept either alone."
        + _unless("single_marks"),
        high=0.2,
    ),
    Rule(
        "item_in_every_file",
        "files_without",
        "{subject} is absent from {files_without} of the files, and counts as not given to their students.",
        "warning",
        high=0,
    ),
    Rule("item_taken", "takers", "Nobody answered {subject}, so it is left out.", "warning", low=1),
    Rule(
        "item_takers", "few_takers", "Students who answered {subject}: only {few_takers}.", "warning", low=20
    ),
    Rule("item_failed", "wrong", "Everyone who answered {subject} got it right.", "warning", low=1),
    Rule("item_passed", "right", "Everyone who answered {subject} got it wrong.", "warning", low=1),
    Rule(
        "item_blanks",
        "blank_as_wrong",
        "{blank_as_wrong:.0%} of the students have a blank for {subject}, which counts as wrong.",
        "warning",
        high=0.5,
    ),
    Rule(
        "item_agrees",
        "unkeyed_correlation",
        "Stronger students do worse on {subject} (item-rest correlation {correlation:.2f}). Check its key.",
        "warning",
        low=0,
    ),
)

ATTRIBUTE_RULES = (
    Rule(
        "attribute_has_item",
        "items",
        "No item requires {subject}: its column in the Q-matrix is all zeros. Mark its items, or remove it.",
        low=1,
    ),
    Rule(
        "attribute_taken",
        "items_taken",
        "Nobody answered any item that requires {subject}, so the attribute is left out.",
        "warning",
        low=1,
    ),
    Rule(
        "attributes_differ",
        "twins",
        "{twin} and {subject} have identical columns in the Q-matrix, so no answers can tell them apart. "
        "Merge them into one attribute.",
        high=0,
    ),
)

BOOKLET_RULES = (
    Rule(
        "key_in_step",
        "gain",
        "The key{where} seems shifted. From {first} to {last}, {score_now:.0%} of the answers match it, and "
        "{score_shifted:.0%} match the key {shift}. Correct the key." + _unless("key_in_step"),
        high=0.25,
    ),
    Rule(
        "scores_above_chance",
        "above_chance",
        "The scores{where} are at chance: {score:.0%} of the answers match the key, and guessing gives "
        "{chance:.0%}. The key may be shifted, or another paper's." + _unless("scores_above_chance"),
        low=0.03,
    ),
)

KEY_RULES = (
    Rule(
        "keys_chosen",
        "key_share",
        "Almost nobody gave {key}, the key of {subject}{where}. The likely key is {likely}. Write A|B to "
        "accept either of two answers, and * to annul an item." + _unless("keys_chosen"),
        low=0.002,
    ),
    Rule(
        "key_agrees",
        "correlation",
        "{subject}{where} may be miskeyed: its key, {key}, has item-rest correlation {correlation:.2f}. "
        "The likely key is {likely}, which stronger students choose.",
        "warning",
        low=0,
    ),
)

YEAR_RULES = (
    Rule(
        "new_cohort",
        "twins",
        "These responses are already loaded as {years}. Check the file and --year." + _unless("new_cohort"),
        high=0,
    ),
)

SUITES = {
    "rows": ROW_RULES,
    "cohort": COHORT_RULES,
    "items": ITEM_RULES,
    "attributes": ATTRIBUTE_RULES,
    "booklets": BOOKLET_RULES,
    "keys": KEY_RULES,
    "years": YEAR_RULES,
}
