"""The cookbook's queries run, and the dictionary matches the schema."""

import json
import re
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from scipy.special import stdtrit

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


@pytest.fixture(scope="module")
def exported(reading, tmp_path_factory):
    """Works in a folder that has the file which the cookbook exports."""
    with chdir(tmp_path_factory.mktemp("analyst")):
        [words] = re.findall(r"^cogpath (export .*)", (DOCS / "cookbook.md").read_text(), re.MULTILINE)
        assert reading.cli(*words.split()).exit_code == 0
        yield pl.read_parquet(words.split()[-1])


@pytest.mark.parametrize("question", RECIPES)
def test_a_recipe_finds_an_answer(reading, exported, question):
    assert reading.sql(RECIPES[question]).height


def test_the_cookbook_pools_draws_by_rubins_rules(reading, exported):
    [query] = [each for each in RECIPES.values() if "values.parquet" in each]
    [found] = json.loads(reading.cli("sql", query, "--format", "json").stdout)
    rows = exported.join(reading.sql("from students where year = 2021"), "student_id").sort("draw")
    girls, boys = (rows.filter(sex=sex)["theta"].to_numpy().reshape(10, -1) for sex in "FM")
    gaps, within = (girls - boys).mean(axis=1), np.mean(girls.var(axis=1) + boys.var(axis=1)) / 600
    between = 1.1 * gaps.var(ddof=1)
    reach = stdtrit(9 * (1 + within / between) ** 2, 0.975) * np.sqrt(within + between)
    assert list(found.values()) == pytest.approx(gaps.mean() + np.array([0, -reach, reach]), abs=1e-3)


def test_every_query_of_the_cookbook_is_a_recipe():
    assert len(RECIPES) == (DOCS / "cookbook.md").read_text().count("```sql")


def test_the_dictionary_is_current():
    written = CliRunner().invoke(command_line(), ["dictionary"]).stdout
    assert (DOCS / "dictionary.md").read_text() == written, "Run: cogpath dictionary > docs/dictionary.md"
