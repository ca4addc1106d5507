"""What was run, what came of it, and what its readers should know."""

from warehouse.schema import BOOLEAN, TEXT, TIMESTAMP, Column, Relation, Table

RUNS = Relation(
    name="runs",
    grain="One row per run, in both schemas: rejected, held and replaced runs too.",
    columns=(
        Column(
            "status",
            TEXT,
            "`published` (now or earlier), `held` for approval, or `rejected`.",
            values=("published", "held", "rejected"),
        ),
        Column("is_current", BOOLEAN, "Whether the main views show this run."),
        Column("created_at", TIMESTAMP, "When the run was stored, in UTC."),
        Column("responses_fingerprint", TEXT, "SHA-256 of the response file."),
        Column("input_fingerprints", TEXT, "SHA-256 of every input file, as a JSON object."),
        Column("settings", TEXT, "Every setting, defaults included, as a JSON object."),
        Column("cogpath_version", TEXT, "The version that computed the run."),
        Column("flow_run_id", TEXT, "The Prefect flow run that computed it.", nullable=True),
        Column("rejection", TEXT, "Why it was rejected.", nullable=True),
        Column("approved_by", TEXT, "Who approved it, if it was held.", nullable=True),
        Column("approval_reason", TEXT, "Why they approved it.", nullable=True),
        Column("hold_reason", TEXT, "What kept its last ingest from making it current.", nullable=True),
        Column("standard_run_id", TEXT, "The run on whose standard it was published, if any.", nullable=True),
        Column(
            "standard_is_replaced", BOOLEAN, "Whether that run is no longer current or held.", nullable=True
        ),
    ),
)

EVENTS = Relation(
    name="events",
    grain="One row per change to the warehouse and run concerned.",
    columns=(
        Column(
            "action",
            TEXT,
            "What was done to the run.",
            values=(
                "publish",
                "hold",
                "reject",
                "approve",
                "discard",
                "rollback",
                "withdraw",
                "prune",
                "erase",
            ),
        ),
        Column("happened_at", TIMESTAMP, "When, in UTC."),
        Column("actor", TEXT, "Who did it: the name given, or else the account."),
        Column("reason", TEXT, "The reason given.", nullable=True),
    ),
)

FINDINGS = Table(
    name="findings",
    grain="One row per run and thing that a reader of its results should know, most pressing first.",
    columns=(
        Column("severity", TEXT, "An `error` rejects the run.", values=("info", "warning", "error")),
        Column("subject", TEXT, "The item, attribute, model or part of the analysis concerned."),
        Column("message", TEXT, "The finding, in plain words."),
        Column("step", TEXT, "The step of the flow that found it."),
        Column("code", TEXT, "Its kind, as `topic.name`; null in runs from 0.1.0.", nullable=True),
        Column("parameters", TEXT, "What `message` was rendered from, as a JSON object.", nullable=True),
    ),
    kept_when_rejected=True,
)
