from pathlib import Path

from tests.boards import cogpath

DICTIONARY = Path(__file__).parents[2] / "docs" / "dictionary.md"


def test_the_dictionary_is_current():
    written = cogpath("dictionary").stdout
    assert DICTIONARY.read_text() == written, "Run: cogpath dictionary > docs/dictionary.md"
