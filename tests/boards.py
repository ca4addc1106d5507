"""An exam board's warehouse, used as its staff would use it, but with no Prefect server."""

import re
import shutil
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest import mock

from click.testing import CliRunner

from flows.cli import command_line
from tests.exams import Exam
from tests.shortcuts import EVERY_SHORTCUT, no_catalog_file
from warehouse import catalog, views
from warehouse.database import in_memory
from warehouse.store import Warehouse

_commands, _database = cache(command_line), cache(in_memory)


def cogpath(*words, typing=None):
    """Runs a command in this process. The result has `exit_code`, `stdout` and `stderr`."""
    return CliRunner().invoke(_commands(), [*map(str, words)], typing, catch_exceptions=False)


def tasks_as_functions():
    return mock.patch("prefect.Task.__call__", lambda task, *args, **kwargs: task.fn(*args, **kwargs))


@contextmanager
def taking(shortcuts):
    with ExitStack() as stack:
        for shortcut in shortcuts:
            stack.enter_context(shortcut())
        yield


@dataclass(frozen=True)
class Board:
    root: Path
    shortcuts: tuple = EVERY_SHORTCUT

    @property
    def warehouse(self):
        return Warehouse.open(self.root)

    def ingest(self, files, exam="small", year=2020, report=False, **options):
        """The whole flow, on an `Exam` or a response file, with `ingest_year`'s options. Gives the run id."""
        from flows.ingest import ingest_year

        given = vars(files) if isinstance(files, Exam) else {"responses": files}
        reporting = nullcontext() if report else mock.patch("flows.ingest.report_cohort")
        with tasks_as_functions(), reporting, taking(self.shortcuts):
            return ingest_year.fn(exam=exam, year=year, warehouse=self.root, **given | options)

    def cli(self, *arguments):
        """Any command that runs no flow."""
        with taking(self.shortcuts):
            return cogpath(*arguments, "--warehouse", self.root)

    def sql(self, query):
        with self.connect(query) as connection:
            return connection.sql(query).pl()

    def connect(self, *queries):
        """A connection that has at least the views that these queries name."""
        if no_catalog_file in self.shortcuts:
            return _only_views_in(" ".join(queries), self.warehouse)
        return catalog.connect(self.warehouse)

    def copy(self, root, shortcuts=EVERY_SHORTCUT):
        return Board(Path(shutil.copytree(self.root, root)), shortcuts)


@contextmanager
def _only_views_in(text, warehouse):
    """The views last for one transaction. Each is defined after those that it reads."""
    words, needed = set(re.findall(r"\w+", text)), []
    for statement in reversed(views.definitions(warehouse, warehouse.snapshot())):
        view = re.match(r"create view (\w+)\.(\w+) as ", statement)
        if not view or (view[2] in words and view[1] in ("main", *words)):
            needed.append(statement)
            words.update(re.findall(r"(?i)\b(?:from|join)\s+(\w+)", statement))
    connection = _database().execute("begin")
    try:
        yield connection.execute(";".join(reversed(needed)))
    finally:
        connection.execute("rollback")
