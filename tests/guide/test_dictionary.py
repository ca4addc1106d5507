from pathlib import Path

from click.testing import CliRunner

from flows.cli import command_line

DICTIONARY = Path(__file__).parents[2] / "docs" / "dictionary.md"


def test_the_dictionary_is_current():
    written = CliRunner().invoke(command_line(), ["dictionary"]).stdout
    assert DICTIONARY.read_text() == written, "Run: cogpath dictionary > docs/dictionary.md"
