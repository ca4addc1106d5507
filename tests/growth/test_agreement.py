"""No student's page of growth contradicts the report of a sitting, unless it says why."""

import numpy as np
import polars as pl
import pytest

from tasks.products.growth.students import verdicts_of
from tests.growth.reading import OPEN, read_every_page
from warehouse.schema.growth import VERDICTS

STUDY = """
[responses]
sitting_column = "{column}"
sitting = "all"
sitting_order = {order}
[models]
candidates = ["DINA"]
[linking]
anchors = "all"
"""


def ingest(board, folder, tmp_path, column, order, **files):
    (study := tmp_path / "study.toml").write_text(STUDY.format(column=column, order=order))
    rows = pl.read_csv(folder / "responses.csv", infer_schema=False).filter(pl.col(column).is_in(order))
    rows.write_csv(tmp_path / "responses.csv")
    board.ingest(tmp_path / "responses.csv", study=study, **files)


def test_the_two_simulated_sittings(shared_data, board, tmp_path):
    folder = shared_data / "two-sittings-sim"
    ingest(board, folder, tmp_path, "sitting", ["1", "2"], qmatrix=folder / "qmatrix.csv")
    seen = read_every_page(board, "small", tmp_path / "pages")
    assert seen["pages"] == 1000
    assert seen["Not clear what changed"] < 0.06 * 4000 < seen["Held now; not sure whether it is new"]


def test_spatial_rotation_grows_in_ability_without_a_qmatrix(shared_data, board, tmp_path):
    ingest(board, shared_data / "spatial-rotation", tmp_path, "sitting", ["1", "5"])
    seen = read_every_page(board, "small", tmp_path / "pages")
    assert seen["pages"] == seen["a clear rise"] + seen["a clear fall"] + seen[OPEN] == 350
    # The mean of ten marks rises by 0.42, and the true totals' standard deviation is about 1.7.
    assert board.sql("select change from ability_growth").item() == pytest.approx(0.3, abs=0.1)
    assert "ability rose" in board.cli("follow", "--exam", "small").stdout


def test_sittings_with_no_question_in_common_say_so_to_everyone(shared_data, board, tmp_path):
    ingest(board, shared_data / "pie" / "pilot", tmp_path, "time", ["midway", "end_of_unit"])
    assert list(read_every_page(board, "small", tmp_path / "pages")) == ["pages"]
    said = " ".join(board.cli("follow", "--exam", "small").stdout.split())
    assert said.count("cannot be measured") == said.count("declare them with --anchors") == 1


@pytest.mark.parametrize(
    ("gained", "lost", "held", "before", "after", "expected"),
    [
        (0.9, 0.0, 0.95, -1, 1, "gained"),
        (0.9, 0.0, 0.95, 1, 1, "held"),  # the earlier report said that it was mastered
        (0.9, 0.0, 0.95, -1, -1, "unclear"),  # the later one says that it is not
        (0.5, 0.0, 0.99, 0, 1, "held"),
        (0.3, 0.1, 0.6, 0, 1, "held"),
        (0.3, 0.1, 0.6, 0, 0, "unclear"),
        (0.0, 0.4, 0.1, 0, 0, "lacking"),
        (0.0, 0.05, 0.1, 0, 0, "not_yet"),
    ],
)
def test_a_verdict_says_what_is_known_now(gained, lost, held, before, after, expected):
    found = verdicts_of(np.array([[gained], [lost], [held]]), np.array([before]), np.array([after]))
    assert VERDICTS[found.item()] == expected
