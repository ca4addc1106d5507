"""What a run was given, once it has been read and scored, and how it fared at the gate."""

from warehouse.schema import (
    ATTRIBUTE,
    BIGINT,
    BOOLEAN,
    DOUBLE,
    INTEGER,
    ITEM,
    PATTERN,
    STUDENT_ID,
    TEXT,
    Column,
    Table,
    View,
)

RULE = Column("rule", TEXT, "The rule's name.")


def _count(name: str, description: str) -> Column:
    return Column(name, BIGINT, description, bounds=(0, None))


STUDENTS = Table(
    name="students",
    grain="One row per run and student who sat the exam. The study file's `groups` follow, as text.",
    columns=(
        STUDENT_ID,
        PATTERN,
        Column("weight", DOUBLE, "The sampling weight as given; 1 if there is none.", bounds=(0, None)),
    ),
    key=("student_id",),
    required=True,
    open_ended=True,
)

PATTERNS = Table(
    name="patterns",
    grain="One row per run and distinct row of scores.",
    columns=(
        PATTERN,
        Column("answers", TEXT, "One character per item, in the order of `items`: 1, 0, or . for missing."),
        _count("students", "How many students gave these answers."),
        Column("weight", DOUBLE, "The sum of their weights.", bounds=(0, None)),
    ),
    key=("pattern",),
    required=True,
)

ITEMS = Table(
    name="items",
    grain="One row per run and analysed item. Annulled items, and those that nobody took, are left out.",
    columns=(ITEM, Column("position", INTEGER, "Its place in `patterns.answers`, from 1.", bounds=(1, None))),
    key=("item",),
    required=True,
)

QMATRIX = Table(
    name="qmatrix",
    grain="One row per run, analysed item and attribute, in the Q-matrix's order.",
    columns=(
        ITEM,
        ATTRIBUTE,
        Column("position", INTEGER, "The attribute's place in a state, from 1.", bounds=(1, None)),
        Column("is_required", BOOLEAN, "Whether the item requires the attribute."),
    ),
    key=("item", "attribute"),
    required=True,
)

RESPONSES = View(
    name="responses",
    grain="One row per run, student and scored answer. A missing answer has no row.",
    columns=(STUDENT_ID, ITEM, Column("score", INTEGER, "1 if right, 0 if wrong.", bounds=(0, 1))),
    sql="""
        select exam, year, run_id, student_id, item, score
        from students
        join (
            select exam, year, run_id, pattern, item, (answers[position] = '1')::integer as score
            from patterns join items using (exam, year, run_id)
            where answers[position] <> '.'
        ) using (exam, year, run_id, pattern)
    """,
)

ITEM_RESPONSES = Table(
    name="item_responses",
    grain="One row per run and item in the Q-matrix: what the students who sat the exam did with it.",
    columns=(
        ITEM,
        _count("correct", "Right answers."),
        _count("incorrect", "Wrong answers."),
        _count("blank", "Empty cells."),
        _count("omitted", "Cells coded as omitted."),
        _count("not_reached", "Cells coded as not reached."),
        _count("double_marked", "Cells with more than one option marked."),
        _count("not_administered", "Students who were not given the item."),
    ),
    key=("item",),
    kept_when_rejected=True,
)

INTAKE = Table(
    name="intake",
    grain="One row per run: what was read.",
    columns=(
        _count("rows_read", "Students' rows in the files; with several sittings, one per sitting."),
        _count("absentees", "Students left out because they answered nothing."),
        _count("zero_weights", "Students left out because their weight is 0."),
        _count("students", "Students analysed."),
        Column("design", TEXT, "Whether all were given the same items.", values=("single_form", "booklets")),
        Column("blanks_are", TEXT, "How an empty cell was scored.", values=("wrong", "missing")),
        Column("is_weighted", BOOLEAN, "Whether sampling weights were read."),
        Column("answers_fingerprint", TEXT, "Equal for the same answers, however the file was saved."),
    ),
    kept_when_rejected=True,
)

VALIDATIONS = Table(
    name="validations",
    grain="One row per run and expectation that Great Expectations validated.",
    columns=(
        Column("suite", TEXT, "The suite, named after what it profiles."),
        RULE,
        Column("expectation", TEXT, "The expectation and its arguments."),
        Column("severity", TEXT, "A failed `error` rejects the run.", values=("info", "warning", "error")),
        Column("success", BOOLEAN, "Whether it was met."),
        _count("checked", "Rows of the profile that it applied to."),
        _count("unexpected", "Rows of the profile that failed it."),
    ),
    kept_when_rejected=True,
)

VALIDATION_FAULTS = Table(
    name="validation_faults",
    grain="One row per run and faulty cell or row: the first 100 per rule, file and column.",
    columns=(
        RULE,
        Column("file", TEXT, "The file's name."),
        Column("row_number", BIGINT, "The row, as a spreadsheet numbers it.", bounds=(1, None)),
        Column("column_name", TEXT, "The column or item; null for a whole row.", nullable=True),
        Column("problem", TEXT, "What is wrong there."),
    ),
    kept_when_rejected=True,
)
