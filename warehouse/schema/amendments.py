"""Scripts that were scored after their cohort's results had been released."""

from warehouse.schema import STUDENT_ID, TEXT, Column, Table

AMENDMENTS = Table(
    name="amendments",
    grain="One row per amended run and script that was scored with the released calibration.",
    columns=(
        STUDENT_ID,
        Column("kind", TEXT, "Whether the student was in the run before.", values=("late", "re-marked")),
        Column("amended_run_id", TEXT, "The run that the script was added to."),
    ),
    key=("student_id", "amended_run_id"),
)
