"""What changed after a cohort's results had been released."""

from warehouse.schema import STUDENT_ID, TEXT, Column, Table, count
from warehouse.schema.groups import GROUP, KEY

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

KEPT_GROUPS = Table(
    name="kept_groups",
    grain="One row per run of 0.2.0 and group that kept released figures. Later runs keep all or none.",
    columns=(
        *GROUP,
        Column("kept_run_id", TEXT, "The run that its rows in the other group views were copied from."),
        count("changed", "Students who have joined, left or been re-marked since."),
    ),
    key=KEY,
)
