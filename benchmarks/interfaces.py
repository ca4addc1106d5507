"""The whole ingest through the command line and a deployment, its steps, and the light commands."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from benchmarks.harness import (
    COGPATH,
    FULL_COHORT,
    SHARED,
    Cohort,
    Measurement,
    baseline,
    cohort,
    command,
    scratch,
    timed,
)
from tests.service.processes import Service, serving

ECPE = Cohort(SHARED / "data" / "ecpe" / "responses.csv", SHARED / "data" / "ecpe" / "qmatrix.csv")
SELECTED = "select model || ', deviance ' || format('{:,.1f}', deviance) from model_fits where is_selected"
QUERIES = (
    "from dominant_path",
    "select level, count(*) from knowledge_states group by all",
    "select attribute, avg(probability) from student_mastery group by all",
    "from student_mastery where student_id = 'sim-0001234'",
    "select item, avg(score) from responses group by all",
)


def measure() -> Iterator[Measurement]:
    step = baseline(cohort())
    yield Measurement("A baseline step", step)
    yield _light("cogpath --help", "--help")
    yield replace(
        _light("cogpath validate, ecpe", "validate", ECPE.responses, "--qmatrix", ECPE.qmatrix), baseline=step
    )
    home = {"PREFECT_HOME": str(scratch())}
    yield ingest("ecpe, no server, first ever run", ECPE, home)
    yield _median(ingest("ecpe, no server", ECPE, home) for _ in range(5))
    with serving(scratch()) as service:
        yield _median(ingest("ecpe", ECPE, service.settings, step=step) for _ in range(5))
        yield _deployed("ecpe, through the deployment", ECPE, service)
        files, warehouse = cohort(), scratch()
        yield _median(
            ingest("reading-sim", files, service.settings, each, step)
            for each in (scratch(), scratch(), warehouse)
        )
        yield from _steps(service, "reading-sim")
        yield _deployed("reading-sim, through the deployment", files, service)
        yield ingest("reading-sim, repeated", files, service.settings, warehouse)
        for query in QUERIES:
            yield _light(f"cogpath sql `{query}`", "sql", query, "--warehouse", warehouse)
        for name, students in (("long-form-sim", FULL_COHORT), ("many-attributes-sim", 50_000)):
            files = cohort(name, students)
            yield ingest(name, files, service.settings, step=step)
            yield from _steps(service, name)


def ingest(
    title: str,
    files: Cohort,
    env: Mapping[str, str],
    warehouse: Path | None = None,
    step: float | None = None,
    options: Sequence[object] = (),
) -> Measurement:
    """The exam is named after the title's first word."""
    where = ("--warehouse", warehouse or scratch())
    exam = ("--exam", title.split(",")[0], "--year", 2020)
    given = (files.responses, "--qmatrix", files.qmatrix, *options)
    done = command(COGPATH, "ingest", *given, *exam, *where, env=env)
    result = command(COGPATH, "sql", SELECTED, "--format", "csv", *where).output.splitlines()[-1].strip('"')
    return Measurement(f"ingest {title}", done.seconds, step, done.peak_mb, result)


def _median(runs: Iterable[Measurement]) -> Measurement:
    ranked = sorted(runs, key=lambda run: run.seconds or 0)
    return ranked[len(ranked) // 2]


def _light(title: str, *words: object) -> Measurement:
    runs = (command(COGPATH, *words) for _ in range(5))
    return _median(Measurement(title, run.seconds, peak_mb=run.peak_mb) for run in runs)


def _deployed(title: str, files: Cohort, service: Service) -> Measurement:
    exam = f"deployed-{files.responses.parent.name}"

    def trigger_and_wait() -> str:
        service.trigger("ingest/one-year", exam=exam, year=2020, warehouse=scratch(), **files._asdict())
        return str(service.ended(f"{exam} 2020")["state_type"])

    seconds, state = timed(trigger_and_wait)
    return Measurement(f"ingest {title}", seconds, result=state.lower())


def _steps(service: Service, exam: str) -> Iterator[Measurement]:
    """As the Prefect UI shows them. The fits of the candidates overlap."""
    tasks = service.tasks(service.ended(f"{exam} 2020")["id"]).values()
    for task in sorted(tasks, key=lambda task: task["start_time"]):
        spent = datetime.fromisoformat(task["end_time"]) - datetime.fromisoformat(task["start_time"])
        yield Measurement(f"· {task['name']}", spent.total_seconds())
