"""Trains the neural network of the attribute hierarchy method, and stores it as a table."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import polars as pl

from cdm_engine.hierarchy import NeuralNetwork, train_on_expected, train_on_noisy
from tasks.analysis.models.fits import DiagnosticFit
from tasks.intake.hierarchy import StatedHierarchy
from tasks.intake.scores import Pooled
from tasks.runtime.sources import Setting
from tasks.runtime.steps import Outputs, step
from warehouse.schema.ahm import AHM_NETWORK

PARTS = ("centres", "hidden", "output")

Training = Annotated[str, Setting("ahm.training")]
Seed = Annotated[int, Setting("ahm.seed")]


@step("Training the neural network", AHM_NETWORK)
def train_network(
    hierarchy: StatedHierarchy, fit: DiagnosticFit, patterns: Pooled, training: Training, seed: Seed
) -> Outputs:
    if training == "noisy":
        yield AHM_NETWORK, _rows(train_on_noisy(fit, patterns, seed))
    else:
        yield AHM_NETWORK, _rows(train_on_expected(hierarchy, fit.qmatrix, seed, fit.categories))


def stored_network(weights: Annotated[pl.DataFrame, AHM_NETWORK], fit: DiagnosticFit) -> NeuralNetwork:
    parts = (weights.filter(part=part) for part in PARTS)
    centres, hidden, output = (
        rows["weight"].to_numpy().reshape(rows["source"].n_unique(), -1) for rows in parts
    )
    return NeuralNetwork(fit.items, centres[:, 0], hidden, output, fit.categories)


def _rows(network: NeuralNetwork) -> Iterator[pl.DataFrame]:
    for part, weights in zip(PARTS, (network.centres[:, None], network.hidden, network.output), strict=True):
        source, target = np.indices(weights.shape).reshape(2, -1)
        yield pl.DataFrame({"part": part, "source": source, "target": target, "weight": weights.ravel()})
