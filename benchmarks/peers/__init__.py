"""Other packages beside cogpath. They are not dependencies, so install them apart:

micromamba create -p ../peers/r -c conda-forge r-cdm r-mirt r-tam r-mass r-sfsmisc
micromamba create -p ../peers/py -c conda-forge python=3.12 pip
../peers/py/bin/pip install mirt fast-mlsirm theta-irt
PEER_PYTHON=../peers/py/bin/python PEER_RSCRIPT=../peers/r/bin/Rscript ./run python -m benchmarks peers
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import engine
from benchmarks.harness import Measurement, baseline, cohort, command, scratch
from benchmarks.peers import tam

HERE = Path(__file__).parent
# Iterations. EM needs thousands on this cohort, so only the fastest peer is given its default limit.
CAPS = {"mirt G-DINA": 3, "fast-mlsirm G-DINA": 500, "R CDM G-DINA": 3}
SAMPLE, ENOUGH = (
    10_000,
    100_000,
)  # the first students, on whom it converges in a quarter of an hour; iterations
PEERS = {
    "PEER_PYTHON": (
        "fits.py",
        ["mirt G-DINA", "fast-mlsirm G-DINA", "mirt 2PL", "fast-mlsirm 2PL", "theta-irt 2PL"],
    ),
    "PEER_RSCRIPT": ("fits.R", ["R CDM G-DINA", "R mirt 2PL"]),
}


def measure() -> Iterator[Measurement]:
    files = cohort()
    for work in "G-DINA fit", "2PL fit and scores":
        yield engine.apart(f"cogpath {work}", "reading-sim", work, baseline(files))
    for setting, (script, fits) in PEERS.items():
        for name in fits:
            if setting not in os.environ:
                yield Measurement(name, result=f"not run: {setting} is not set")
                continue
            done = command(os.environ[setting], HERE / script, name, *files, CAPS.get(name, 0))
            seconds, deviance = map(float, done.output.splitlines()[-1].split())
            title = f"{name}, capped at {CAPS[name]} iterations" if name in CAPS else f"{name} fit and scores"
            yield Measurement(title, seconds, baseline(files), done.peak_mb, f"deviance {deviance:,.1f}")
    if python := os.environ.get("PEER_PYTHON"):
        yield from _to_convergence(python)
    if rscript := os.environ.get("PEER_RSCRIPT"):
        yield from tam.measure(rscript)


def _to_convergence(python: str) -> Iterator[Measurement]:
    files, sample = cohort(), scratch() / "responses.csv"
    sample.write_text("\n".join(files.responses.read_text().splitlines()[: SAMPLE + 1]))
    for program, name in (sys.executable, "cogpath G-DINA"), (python, "fast-mlsirm G-DINA"):
        done = command(program, HERE / "fits.py", name, sample, files.qmatrix, ENOUGH)
        seconds, deviance = map(float, done.output.splitlines()[-1].split())
        yield Measurement(f"{name}, {SAMPLE:,} students", seconds, result=f"deviance {deviance:,.1f}")
