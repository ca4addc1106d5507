"""How often the search reaches the best maximum that R's GDINA found, on small real exams."""

import json
from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from benchmarks.harness import SHARED, Measurement, timed
from cdm_engine import fit

SEEDS = range(300, 340)


def measure() -> Iterator[Measurement]:
    for name, model in ("fraction15", "ACDM"), ("pisa2000-marks", "GDINA"):
        folder = SHARED / "data" / name
        references = json.loads((folder / "reference.json").read_text())
        goal = (references.get("sequential_gdina") or references["models"][model])["deviance"] + 0.01
        search = partial(
            fit, pl.read_csv(folder / "responses.csv"), pl.read_csv(folder / "qmatrix.csv"), model
        )
        runs = [timed(partial(search, seed=seed)) for seed in SEEDS]
        found = sum(each.deviance < goal for _, each in runs)
        five = sum(search(seed=seed, starts=5).deviance < goal for seed in SEEDS)
        result = f"{found} of {len(SEEDS)} seeds; with five starts, {five}"
        yield Measurement(
            f"{name}: {model}", float(np.median([seconds for seconds, _ in runs])), result=result
        )
