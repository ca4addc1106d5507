"""The passages that items share. `items.passage` says which items they are."""

from warehouse.schema import DOUBLE, INTEGER, TEXT, Column, Table

PASSAGES = Table(
    name="passages",
    grain="One row per run and declared passage or stem, in the order of the items.",
    columns=(
        Column("passage", TEXT, "The passage's name."),
        Column("items", INTEGER, "Analysed items that share it. `items.passage` names them.", (1, None)),
        Column(
            "effect",
            DOUBLE,
            "The standard deviation, in logits, of what it adds to a student's chances on all of them: in "
            "the model that gives verdicts, or else the ability model. Null if that has under two of them.",
            (0, None),
            nullable=True,
        ),
    ),
    key=("passage",),
)
