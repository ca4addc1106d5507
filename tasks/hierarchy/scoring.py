"""The network as stored with a run, and what it and the HCI say about each row of answers."""

import numpy as np
import polars as pl

from cdm_engine.hierarchy import NeuralNetwork, consistency
from tasks.hierarchy.staging import stated_hierarchy
from tasks.inputs import patterns, qmatrix
from tasks.mastery import write_mastery
from tasks.run import Run
from warehouse.schema.ahm import AHM_NETWORK, PATTERN_AHM, PATTERN_HCI

PARTS = ("centres", "hidden", "output")


def store_network(run: Run, network: NeuralNetwork) -> None:
    for part, weights in zip(PARTS, (network.centres[:, None], network.hidden, network.output), strict=True):
        source, target = np.indices(weights.shape).reshape(2, -1)
        rows = pl.DataFrame({"part": part, "source": source, "target": target, "weight": weights.ravel()})
        run.write(AHM_NETWORK, rows, part=part)


def stored_neural_network(run: Run) -> NeuralNetwork:
    parts = (run.read(AHM_NETWORK).filter(part=part) for part in PARTS)
    centres, hidden, output = (
        rows["weight"].to_numpy().reshape(rows["source"].n_unique(), -1) for rows in parts
    )
    return NeuralNetwork(qmatrix(run).items, centres[:, 0], hidden, output)


def diagnose_patterns(run: Run) -> None:
    """Trains nothing, so it can also score late scripts."""
    if (hierarchy := stated_hierarchy(run)) is None:
        return
    pooled = patterns(run)
    observed = consistency(pooled, qmatrix(run), hierarchy)
    rows = pl.DataFrame(
        {"hci": observed.pooled_hci, "comparisons": observed.comparisons, "misfits": observed.misfits},
        nan_to_null=True,
    )
    run.write(PATTERN_HCI, rows[pooled.index].with_row_index("pattern"))
    write_mastery(run, PATTERN_AHM, hierarchy.attributes, stored_neural_network(run).probabilities(pooled))
