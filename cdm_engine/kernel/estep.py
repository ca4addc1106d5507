"""The E-step and the posteriors of any latent class model, on the C kernel."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import TypeVar

import numpy as np

from cdm_engine import _kernel
from cdm_engine.arrays import FloatArray
from cdm_engine.kernel.layout import Layout
from cdm_engine.kernel.threads import single_threaded_blas, spread
from cdm_engine.patterns import Patterns

R = TypeVar("R")

INSTRUCTION_SETS = _kernel.paths()  # slowest first; COGPATH_INSTRUCTION_SET picks another than the last
POSTERIOR_CELLS = 2**19  # rows x states held at a time, per thread


@dataclass(frozen=True)
class Expectation:
    log_likelihood: float
    wrong: FloatArray  # (steps, states) expected students who failed the step
    right: FloatArray  # (steps, states) those who passed it
    students: FloatArray  # (states,) the weighted sum of posteriors
    squares: FloatArray  # (states,) the weighted sum of squared posteriors

    @property
    def reached(self) -> FloatArray:
        return self.wrong + self.right


def expect(patterns: Patterns, success: FloatArray, shares: FloatArray) -> Expectation:
    """One E-step, for `success` of shape (steps, states): the chance of passing a step once reached."""
    chances, shares = checked(patterns, success, shares)

    def count(layout: Layout) -> tuple[float, FloatArray]:
        counts = np.empty((len(chances) + 2, len(shares)))
        return float((sweep(layout, chances, shares, counts, False) * layout.weights).sum()), counts

    results = spread(count, patterns.layouts(_pieces(len(patterns.weights), *success.shape)))
    log_likelihood, counts = next(results)
    for more_likelihood, more_counts in results:
        log_likelihood += more_likelihood
        counts += more_counts
    return Expectation(log_likelihood, *patterns.item_steps.per_step(counts[:-2]), counts[-2], counts[-1])


def posteriors(
    patterns: Patterns, success: FloatArray, shares: FloatArray
) -> Iterator[tuple[slice, FloatArray]]:
    """Consecutive slices of the pooled rows, each with its (rows, states) posterior."""
    return (job() for job in _posterior_jobs(patterns, success, shares))


def map_posteriors(
    function: Callable[[slice, FloatArray], R], patterns: Patterns, success: FloatArray, shares: FloatArray
) -> Iterator[R]:
    """`function` of each slice and posterior, computed on all threads and yielded in order."""
    with single_threaded_blas():
        yield from spread(lambda job: function(*job()), _posterior_jobs(patterns, success, shares))


def _posterior_jobs(
    patterns: Patterns, success: FloatArray, shares: FloatArray
) -> list[Callable[[], tuple[slice, FloatArray]]]:
    chances, shares = checked(patterns, success, shares)
    layouts = patterns.layouts(math.ceil(len(patterns.weights) / max(32, POSTERIOR_CELLS // len(shares))))
    edges = pairwise(accumulate((len(layout.weights) for layout in layouts), initial=0))

    def job(rows: slice, layout: Layout) -> tuple[slice, FloatArray]:
        posterior = np.empty((len(layout.weights), len(shares)))
        sweep(layout, chances, shares, posterior, True)
        return rows, posterior

    return [partial(job, slice(*edge), layout) for edge, layout in zip(edges, layouts, strict=True)]


def sweep(
    layout: Layout, chances: FloatArray, shares: FloatArray, out: FloatArray, is_posterior: bool
) -> FloatArray:
    """Fills `out`, and returns each row's log-likelihood."""
    path = INSTRUCTION_SETS.index(os.environ.get("COGPATH_INSTRUCTION_SET", INSTRUCTION_SETS[-1]))
    marginal = np.empty((2, len(layout.weights)))
    _kernel.sweep(path, *layout, chances, shares, marginal, out, is_posterior)
    log_likelihood: FloatArray = marginal[1] * math.log(2) - np.log(marginal[0])
    return log_likelihood


def checked(patterns: Patterns, success: FloatArray, shares: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each category's probability in each state, and the shares, as the kernel takes them."""
    steps = patterns.item_steps
    if np.shape(success) != (len(steps), len(shares)):
        raise ValueError(f"Expected success probabilities for {len(steps)} steps and {len(shares)} states.")
    return steps.per_category(np.asarray(success, dtype=float)), np.ascontiguousarray(shares, dtype=float)


def _pieces(rows: int, steps: int, states: int) -> int:
    """A power of two that grows with the work, while each piece still outweighs its own tables."""
    wanted = min(math.sqrt(rows * steps * max(states, 32) / 8e6), rows / 1024, 64)
    return int(2 ** int(math.log2(max(wanted, 1))))
