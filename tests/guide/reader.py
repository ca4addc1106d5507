"""Someone who follows docs/guide.md in the current folder. Their study files skip the rival models."""

import json
import re
import shlex
import subprocess
from collections import deque
from pathlib import Path

import polars as pl

from tests.boards import cogpath
from tests.exams import GDINA_ALONE

GUIDE = (Path(__file__).parents[2] / "docs" / "guide.md").read_text("utf-8")
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", GUIDE, re.DOTALL | re.MULTILINE)


class Reader:
    """Each call takes the guide's next command or query, which must have the given words in it."""

    def __init__(self):
        self.steps, self.held_run = deque(), None
        for language, text in BLOCKS:
            if language == "sh":
                self.steps.extend(re.split(r"\n(?! )", text.strip()))
            elif language == "sql":
                self.steps.append(f"cogpath sql {shlex.quote(text)}")
            elif language == "toml":  # its first line names it
                Path(text.split()[1]).write_text(text + GDINA_ALONE)

    def run(self, words, *further, exit_code=0, typing=None):
        """Gives what the command printed."""
        step = self.steps.popleft()
        assert words in step
        if not step.startswith("cogpath "):
            return subprocess.check_output(step, shell=True, text=True)
        command, _, file = step.replace("RUN", str(self.held_run)).partition(" csv > ")
        arguments = [*shlex.split(command)[1:], *(["csv"] if file else further)]
        result = cogpath(*arguments, typing=typing)
        assert result.exit_code == exit_code, result.output
        if file:
            Path(file).write_text(result.stdout)
        if held := re.search(r"`cogpath approve (\w{6})", result.stdout):
            self.held_run = held[1]
        return " ".join(result.output.split())

    def ask(self, words):
        """Gives the query's rows."""
        return pl.DataFrame(json.loads(self.run(words, "--format", "json")))

    def open(self, words):
        """Gives the page that the command wrote."""
        file = re.search(r"--out (\S+)", self.steps[0])[1]
        self.run(words)
        return Path(file).read_text("utf-8")
