"""Runs the named parts of this benchmark."""

import sys

from benchmarks.planning import PARTS

for wanted in sys.argv[1:]:
    for measurement in PARTS[wanted]():
        print(measurement, flush=True)
