"""The attributes, how well the Q-matrix measures them, and the raters behind it."""

from dataclasses import replace

from warehouse.schema import ATTRIBUTE, BOOLEAN, DOUBLE, INTEGER, ITEM, REASON, TEXT, Column, Table, worded

STANDARD_LEVEL = Column(
    "standard_level", INTEGER, "Its level in the curriculum, from the study file.", (1, None), nullable=True
)
RATERS = Column("raters", INTEGER, "How many raters gave a sheet.", bounds=(2, None))

ATTRIBUTES = Table(
    name="attributes",
    grain="One row per run and attribute: what it is, and whether the exam's design can determine it.",
    columns=(
        ATTRIBUTE,
        Column("position", INTEGER, "Its place in a state, from 1.", bounds=(1, None)),
        Column("name", TEXT, "Its name in the study file, or else its heading in the Q-matrix."),
        Column("description", TEXT, "Its description in the study file.", nullable=True),
        STANDARD_LEVEL,
        Column("items", INTEGER, "Items that require it.", bounds=(0, None)),
        Column("items_alone", INTEGER, "Items that require only it and its prerequisites.", bounds=(0, None)),
        Column("never_without", TEXT, "Attributes that all its items also require.", nullable=True),
        Column("is_determined", BOOLEAN, "Whether the answers determine it, as in `attribute_mastery`."),
        *worded(
            "limitation",
            "Where the Q-matrix measures it weakly, or that it is only a passage, in plain words.",
        ),
    ),
    key=("attribute",),
)

RATER_VOTES = Table(
    name="rater_votes",
    grain="One row per run and cell of a Q-matrix built from raters, dropped attributes included.",
    columns=(
        ITEM,
        ATTRIBUTE,
        Column("votes", INTEGER, "Raters who say that the item requires the attribute.", bounds=(0, None)),
        RATERS,
        Column("is_required", BOOLEAN, "Whether more than half of them do."),
        Column("is_disputed", BOOLEAN, "Whether they are not unanimous."),
        Column("is_close", BOOLEAN, "Whether it is disputed, and one changed vote would turn it."),
    ),
    key=("item", "attribute"),
    kept_when_rejected=True,
)

RATER_AGREEMENT = Table(
    name="rater_agreement",
    grain="One row per run for the raters' whole sheets, and one per attribute.",
    columns=(
        replace(ATTRIBUTE, description="The attribute; null for the whole sheet.", nullable=True),
        RATERS,
        Column("kendall_w", DOUBLE, "Kendall's W over the cells, corrected for ties.", (0, 1), nullable=True),
        Column("fleiss_kappa", DOUBLE, "Fleiss' kappa over the cells.", (None, 1), nullable=True),
        Column("disputed_cells", INTEGER, "Cells on which the raters are not unanimous.", bounds=(0, None)),
        *REASON,
    ),
    kept_when_rejected=True,
)
