"""The attribute hierarchy method. See docs/methods.md#pathways-and-hierarchies."""

from cdm_engine.hierarchy.evidence import (
    HierarchyTest,
    assess_hierarchy,
    prerequisite_strength,
    propose_hierarchy,
)
from cdm_engine.hierarchy.hci import Consistency, consistency, predicted_hci, predicted_misfit_rates
from cdm_engine.hierarchy.neural import NeuralNetwork, train_on_expected, train_on_noisy
from cdm_engine.hierarchy.structure import Blueprint, Combination, Hierarchy, blueprint

__all__ = [
    "Blueprint",
    "Combination",
    "Consistency",
    "Hierarchy",
    "HierarchyTest",
    "NeuralNetwork",
    "assess_hierarchy",
    "blueprint",
    "consistency",
    "predicted_hci",
    "predicted_misfit_rates",
    "prerequisite_strength",
    "propose_hierarchy",
    "train_on_expected",
    "train_on_noisy",
]
