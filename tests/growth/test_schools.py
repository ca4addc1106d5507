"""Growth in ability for many schools, with marks, weights, and students who join or move."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from benchmarks.ability_growth import ONE
from tasks.products.growth.groups import groups
from tasks.products.growth.roster import Roster, SittingRun

STUDY = """
[responses]
groups = ["school", "region"]
weight = "weight"
[groups]
dif = []
[linking]
anchors = "all"
"""
SCHOOLS, SIZE, SMALL = 56, 16, 4  # one more school is small


@pytest.fixture(scope="module")
def followed(new_board, tmp_path_factory):
    """Even schools rise by 1 and weigh three times as much. Odd ones stand still. Each has one newcomer."""
    rng, folder, board = np.random.default_rng(0), tmp_path_factory.mktemp("schools"), new_board()
    number = np.arange(SCHOOLS * SIZE + SMALL)
    exam, school = replace(ONE, top_mark=2).exam(rng), number // SIZE
    rises, abilities = school % 2 == 0, exam.abilities(len(number), rng)
    labels = pl.DataFrame(
        {"student_id": number + 1000, "school": school, "region": school % 4, "weight": 1 + 2 * rises}
    )
    (folder / "study.toml").write_text(STUDY)
    for t in (0, 1):
        marks = pl.DataFrame(exam.sit(abilities + t * rises[:, None], rng), exam.qmatrix.items).cast(pl.Int8)
        labels.hstack(marks).filter(number % SIZE >= 1 - t).write_csv(folder / "marks.csv")
        board.ingest(folder / "marks.csv", exam=f"maths@{t + 1}", study=folder / "study.toml")
    return board, " ".join(board.cli("follow", "--exam", "maths").stdout.split())


def test_every_school_has_a_change_with_an_interval_of_its_own_students(followed):
    board, said = followed
    everyone = board.sql("select change from ability_growth where grouped_by is null").item()
    assert everyone == pytest.approx(0.75, abs=0.08)
    rows = board.sql(
        "select *, 1 - group_name::int % 2 as real from ability_growth where grouped_by = 'school'"
    )
    assert rows.height == SCHOOLS - 1  # one is hidden with the small one
    assert rows["real"].is_between(rows["change_low"], rows["change_high"]).mean() > 0.88
    assert (rows["change_high"] - rows["change_low"]).is_between(0.25, 1.2).all()
    assert f"Of 55 groups, {(rows['change_low'] > 0).sum()} clearly rose" in said
    assert "too many to list" in said


def test_a_regions_interval_does_not_single_out_its_small_school(followed):
    warehouse = followed[0].warehouse
    roster = Roster([SittingRun(warehouse.folder(run)) for run in warehouse.snapshot().runs])
    _, regions = groups(roster)
    assert len(regions) == 4
    assert min(np.unique(each.clusters, return_counts=True)[1].min() for each in regions) >= 10
