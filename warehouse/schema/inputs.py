"""What a run was given, once it has been read and scored."""

from dataclasses import replace

from warehouse.schema import (
    ATTRIBUTE,
    BOOLEAN,
    DOUBLE,
    INTEGER,
    ITEM,
    ITEM_STEP,
    PATTERN,
    STUDENT_ID,
    TEXT,
    AddedColumn,
    Column,
    Table,
    View,
    count,
)

WEIGHT = Column("weight", DOUBLE, "The sampling weight as given; 1 if there is none.", bounds=(0, None))
KIND = Column(
    "kind",
    TEXT,
    "`answered`, or the way in which no answer was given.",
    values=("answered", "blank", "omitted", "not_reached", "double_marked", "not_administered"),
)
ANSWER = Column(
    "answer", TEXT, "The option, written answer or mark given; null if there is none.", nullable=True
)

SCRIPTS = Table(
    name="scripts",
    grain="One row per run and student who sat the exam, unscored. `student_answers` spells it out. "
    "The study file's `groups` follow, as text.",
    columns=(
        STUDENT_ID,
        Column("booklet_sat", TEXT, "The student's booklet, if the file says.", nullable=True),
        WEIGHT,
        Column("answer_string", TEXT, "A `code` of `answer_codes` per item, or ~ for a rare answer."),
        Column(
            "rare_answers",
            TEXT,
            "A field per item, parted by chr(31), with each answer that has no code, and after chr(30) any "
            "mark beside it; null if all have a code.",
            nullable=True,
        ),
    ),
    key=("student_id",),
    open_ended=True,
)

ANSWER_CODES = Table(
    name="answer_codes",
    grain="One row per run, item read and code: each kind of blank, and answers that ten or more gave.",
    columns=(
        ITEM,
        Column("position", INTEGER, "The item's place in `scripts.answer_string`, from 1.", bounds=(1, None)),
        Column("code", TEXT, "One character."),
        KIND,
        ANSWER,
        Column("mark", TEXT, "The mark beside the answer, where the file gave both.", nullable=True),
    ),
    key=("item", "code"),
)

# A codebook is one row of lists, so that a query that does not ask for answers pays nothing to decode them.
_CODEBOOKS = """(
    select exam, year, run_id, item, position as place, string_agg(code, '' order by code) as codes,
        list(kind order by code) as kinds, list(answer order by code) as texts
    from answer_codes group by all
)"""
# The items are one list per run, so that every join is by student and none by answer.
_SCALES = """(
    select exam, year, run_id, item, string_agg(symbol, '' order by symbol) as symbols,
        list(mark order by symbol) as marks
    from item_marks group by all
)"""
_PAPERS = f"""(
    select exam, year, run_id, list(struct_pack(item, position, symbols, marks, place, codes, texts)) as paper
    from items join {_SCALES} using (exam, year, run_id, item)
    left join {_CODEBOOKS} using (exam, year, run_id, item) group by all
)"""
# A view joins this, since a group column of `students` may be named like a column of the other side.
STUDENT_PATTERNS = "(select exam, year, run_id, student_id, pattern from students)"
_SCRIPTS = "(select exam, year, run_id, student_id, answer_string, rare_answers from scripts)"
_ENTRY = "instr(codes, answer_string[place])"
_ANSWER = f"""case when answer_string[place] = '~'
    then nullif(split_part(split_part(rare_answers, chr(31), place), chr(30), 1), '')
    else texts[{_ENTRY}] end"""

STUDENT_ANSWERS = View(
    name="student_answers",
    grain="One row per run, student and item read, annulled ones too: what was given, before scoring.",
    columns=(STUDENT_ID, ITEM, KIND, ANSWER),
    sql=f"""
        select exam, year, run_id, student_id, item,
            coalesce(kinds[{_ENTRY}], 'answered') as kind, {_ANSWER} as answer
        from {_SCRIPTS} join {_CODEBOOKS} using (exam, year, run_id)
    """,
)

STUDENTS = Table(
    name="students",
    grain="One row per run and student who sat the exam. The study file's `groups` follow, as text.",
    columns=(STUDENT_ID, PATTERN, WEIGHT),
    key=("student_id",),
    required=True,
    open_ended=True,
)

PATTERNS = Table(
    name="patterns",
    grain="One row per run and distinct row of scores.",
    columns=(
        PATTERN,
        Column(
            "answers", TEXT, "A `symbol` of `item_marks` per item, in the order of `items`; . is missing."
        ),
        count("students", "How many students gave these answers."),
        Column("weight", DOUBLE, "The sum of their weights.", bounds=(0, None)),
    ),
    key=("pattern",),
    required=True,
)

ITEMS = Table(
    name="items",
    grain="One row per run and analysed item. Annulled items, and those that nobody took, are left out.",
    columns=(
        ITEM,
        Column("position", INTEGER, "Its place in `patterns.answers`, from 1.", bounds=(1, None)),
        Column("max_score", DOUBLE, "The most that it is worth.", bounds=(0, None)),
        AddedColumn("passage", TEXT, "The passage or stem that it was declared to share.", nullable=True),
    ),
    key=("item",),
    required=True,
)

ITEM_MARKS = Table(
    name="item_marks",
    grain="One row per run, item and mark that it can have.",
    columns=(
        ITEM,
        Column("symbol", TEXT, "The mark's character in `patterns.answers`: 0 and 1 on a right/wrong item."),
        Column("mark", DOUBLE, "As the board gave it."),
    ),
    key=("item", "symbol"),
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
)

QMATRIX_STEPS = Table(
    name="qmatrix_steps",
    grain="One row per run, attribute and step of each item that the Q-matrix gives by step.",
    columns=(
        ITEM,
        ITEM_STEP,
        ATTRIBUTE,
        Column("is_required", BOOLEAN, "Whether the step requires the attribute."),
    ),
    key=("item", "step", "attribute"),
)

RESPONSES = View(
    name="responses",
    grain="One row per run, student and scored answer. A missing answer has no row.",
    columns=(
        STUDENT_ID,
        ITEM,
        Column("score", DOUBLE, "The mark: 1 or 0 on a right/wrong item."),
        replace(ANSWER, description="What was given; null for no answer, and in runs stored by 0.1.0."),
    ),
    sql=f"""
        select exam, year, run_id, student_id, item, marks[instr(symbols, answers[position])] as score,
            {_ANSWER} as answer
        from (
            select exam, year, run_id, student_id, answers, answer_string, rare_answers,
                unnest(paper, recursive := true)
            from {STUDENT_PATTERNS}
            join patterns using (exam, year, run_id, pattern)
            left join {_SCRIPTS} using (exam, year, run_id, student_id)
            join {_PAPERS} using (exam, year, run_id)
        )
        where answers[position] <> '.'
    """,
)

ITEM_RESPONSES = Table(
    name="item_responses",
    grain="One row per run and item that is not annulled: what the students who sat the exam did with it.",
    columns=(
        ITEM,
        count("correct", "Answers with full marks."),
        count("incorrect", "Answers with less."),
        count("blank", "Empty cells."),
        count("omitted", "Cells coded as omitted."),
        count("not_reached", "Cells coded as not reached."),
        count("double_marked", "Cells with more than one option marked."),
        count("not_administered", "Students who were not given the item."),
    ),
    key=("item",),
    kept_when_rejected=True,
)

INTAKE = Table(
    name="intake",
    grain="One row per run: what was read.",
    columns=(
        count("rows_read", "Students' rows in the files; with several sittings, one per sitting."),
        count("absentees", "Students left out because they answered nothing."),
        count("zero_weights", "Students left out because their weight is 0."),
        count("students", "Students analysed."),
        Column("design", TEXT, "Whether all were given the same items.", values=("single_form", "booklets")),
        Column("blanks_are", TEXT, "How an empty cell was scored.", values=("wrong", "missing")),
        Column("is_weighted", BOOLEAN, "Whether sampling weights were read."),
        Column("answers_fingerprint", TEXT, "Equal for the same answers, however the file was saved."),
    ),
    kept_when_rejected=True,
)
