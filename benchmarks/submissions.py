"""A hundred submissions to `cogpath serve` on SQLite, beside four running ingests. None is retried."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import httpx

from benchmarks.harness import Measurement, cohort, scratch, timed
from tests.service.processes import ENDED, serving, wait_for

SUBMISSIONS, AT_ONCE, INGESTS = 100, 10, 4


def measure() -> Iterator[Measurement]:
    def submit(number: int) -> str | None:
        """Each names an unknown run, so that it ends as soon as its turn comes."""
        try:
            return service.trigger("discard/held-run", run=f"none{number}", by="Benchmark", reason="Load")
        except httpx.HTTPStatusError:
            return None

    files = cohort(students=1000, seed=9000)._asdict()
    with serving(scratch()) as service, ThreadPoolExecutor(AT_ONCE) as threads:
        ingests = [
            service.trigger("ingest/one-year", exam=f"e{n}", year=2024, **files) for n in range(INGESTS)
        ]
        wait_for(lambda: all(map(service.tasks, ingests)), 0.5)
        seconds, runs = timed(lambda: list(filter(None, threads.map(submit, range(SUBMISSIONS)))))
        running = sum(service.state(each)["type"] not in ENDED for each in ingests)
        endings = Counter(service.reaches(each)["name"] for each in ingests)
        started = sum("There is no run" in service.reaches(each)["message"] for each in runs)
    result = f"{len(runs)} accepted and {started} started; {running} ingests ran throughout: {dict(endings)}"
    yield Measurement(f"{SUBMISSIONS} submissions, {AT_ONCE} at a time", seconds, result=result)
