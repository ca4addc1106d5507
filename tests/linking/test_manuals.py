"""The cookbook's queries run, and the dictionary matches the schema."""

import re
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

from flows.cli import command_line

DOCS = Path(__file__).parents[2] / "docs"
RECIPES = dict(re.findall(r"### (.*?)\n.*?```sql\n(.*?)```", (DOCS / "cookbook.md").read_text(), re.DOTALL))


@pytest.fixture(scope="module")
def reading(new_board, papers):
    def with_groups(rows):
        is_weak = (pl.sum_horizontal(papers.items) < 6) & (pl.col("school") == "school-0002")
        school = pl.when(is_weak).then(pl.lit("school-0001")).otherwise("school")
        return rows.with_columns(school=school, sex=pl.Series(["F", "M"] * 600))

    board, study = new_board(), '[responses]\ngroups = ["school", "sex"]\n[linking]\nanchors = "all"\n'
    for year in (2020, 2021):
        board.ingest(
            exam="reading", year=year, **papers.files(papers.truth(), year, 1200, study, edit=with_groups)
        )
    return board


@pytest.mark.parametrize("question", RECIPES)
def test_a_recipe_finds_an_answer(reading, question):
    assert reading.sql(RECIPES[question]).height


def test_every_query_of_the_cookbook_is_a_recipe():
    assert len(RECIPES) == (DOCS / "cookbook.md").read_text().count("```sql")


def test_the_dictionary_is_current():
    written = CliRunner().invoke(command_line(), ["dictionary"]).stdout
    assert (DOCS / "dictionary.md").read_text() == written, "Run: cogpath dictionary > docs/dictionary.md"
