"""How a run fared under Great Expectations."""

from warehouse.schema import BIGINT, BOOLEAN, TEXT, Column, Table, count

RULE = Column("rule", TEXT, "The rule's name.")

VALIDATIONS = Table(
    name="validations",
    grain="One row per run and expectation that Great Expectations validated.",
    columns=(
        Column("suite", TEXT, "The suite, named after what it profiles."),
        RULE,
        Column("expectation", TEXT, "The expectation and its arguments."),
        Column("description", TEXT, "What it expects, in words.", nullable=True),
        Column("severity", TEXT, "A failed `error` rejects the run.", values=("info", "warning", "error")),
        Column("success", BOOLEAN, "Whether it was met."),
        count("checked", "Rows of the profile that it applied to."),
        count("unexpected", "Rows of the profile that failed it."),
    ),
    kept_when_rejected=True,
)

VALIDATION_SUITES = Table(
    name="validation_suites",
    grain="One row per run and suite, in Great Expectations' own JSON.",
    columns=(
        Column("suite", TEXT, "The suite, named after what it profiles."),
        Column("expectation_suite", TEXT, "The `ExpectationSuite`."),
        Column("validation_result", TEXT, "The `ExpectationSuiteValidationResult`."),
        Column("profile", TEXT, "The figures that were validated, as a JSON list of rows."),
    ),
    key=("suite",),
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
