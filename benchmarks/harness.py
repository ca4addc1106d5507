"""What the benchmarks share: simulated cohorts, the baseline step, and ways to time things."""

import atexit
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from cdm_engine import Truth

T = TypeVar("T")

SHARED = Path(__file__).resolve().parents[2] / "shared"
FULL_COHORT = 361_967
COGPATH = Path(sys.executable).with_name("cogpath")
METER = """
import resource, subprocess, sys, time
started = time.perf_counter()
code = subprocess.call(sys.argv[1:])
print(f"\\n{time.perf_counter() - started}", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""
HEADER = "| Work | Seconds | Baseline steps | Peak MB | Result |\n|---|--:|--:|--:|---|"


@dataclass(frozen=True)
class Measurement:
    work: str
    seconds: float | None = None
    baseline: float | None = None  # the seconds of one baseline step on the same data
    peak_mb: float | None = None
    result: str = ""  # the deviance, accuracy or count that goes with the time

    def __str__(self) -> str:
        steps = self.seconds / self.baseline if self.seconds and self.baseline else None
        figures = [
            f"{x:.3g}" if x and x < 100 else f"{x:,.0f}" if x else ""
            for x in (self.seconds, steps, self.peak_mb)
        ]
        return f"| {' | '.join([self.work, *figures, self.result])} |"


class Cohort(NamedTuple):
    responses: Path
    qmatrix: Path


class Finished(NamedTuple):
    seconds: float
    peak_mb: float  # of the largest process
    output: str


def truth(name: str) -> Truth:
    """A simulated exam of ../shared/data, such as "reading-sim"."""
    return Truth.from_dict(json.loads((SHARED / "data" / name / "truth.json").read_text()))


@cache
def cohort(name: str = "reading-sim", students: int = FULL_COHORT, seed: int = 2020) -> Cohort:
    """Its files, with a `school` column. The defaults give the full reading cohort."""
    folder = scratch()
    command(
        COGPATH,
        "simulate",
        folder,
        "--truth",
        SHARED / "data" / name / "truth.json",
        "--students",
        students,
        "--seed",
        seed,
    )
    return Cohort(folder / "responses.csv", folder / "qmatrix.csv")


@cache
def baseline(files: Cohort) -> float:
    """The seconds of one E-step in NumPy on one thread: the unit of the speed targets."""
    return float(command(sys.executable, SHARED / "tools" / "baseline.py", *files).output)


def scratch() -> Path:
    """A new folder, deleted at exit."""
    folder = tempfile.mkdtemp(prefix="cogpath-benchmark-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def timed(work: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """The median wall time, and the last result."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds), result


def command(*words: object, env: Mapping[str, str] | None = None) -> Finished:
    """Runs a program to its end. Its peak memory is read by a fresh parent, whose own is small."""
    arguments = [sys.executable, "-S", "-c", METER, *map(str, words)]
    done = subprocess.run(arguments, capture_output=True, text=True, env={**os.environ, **(env or {})})
    if done.returncode:
        raise RuntimeError(f"{' '.join(arguments[4:])} failed:\n{done.stderr}")
    output, _, figures = done.stdout.rstrip().rpartition("\n")
    seconds, kilobytes = figures.split()
    return Finished(float(seconds), int(kilobytes) / 1024, output)
