"""Simulated students who move between states."""

from dataclasses import replace

import numpy as np

from cdm_engine.arrays import IntArray
from cdm_engine.data.coding import MISSING
from cdm_engine.transitions.panel import Panel
from cdm_engine.transitions.recursion import Markov


def simulate_panel(like: Panel, model: Markov, rng: np.random.Generator) -> tuple[Panel, IntArray]:
    """New answers to the items that each student answered, and their true states (sittings, students)."""
    paths = [rng.choice(len(model.shares), len(like), p=model.shares / model.shares.sum())]
    for moves in model.moves:
        paths.append((moves.cumsum(axis=1)[paths[-1], :-1] < rng.random((len(like), 1))).sum(axis=1))
    papers = []
    for paper, state in zip(like.papers, paths, strict=True):
        success = model.success[paper.rows].T[state]
        answers = paper.item_steps.answers(rng.random(success.shape) < success)
        papers.append(paper._replace(answers=np.where(paper.answers == MISSING, paper.answers, answers)))
    return replace(like, papers=papers), np.array(paths)
