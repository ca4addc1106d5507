"""The files of the guide's invented board. Its students follow item response theory, not our model."""

from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

SKILLS = ("number", "algebra", "geometry")
ITEMS = [f"q{number:02}" for number in range(1, 25)]
ANCHORS = ITEMS[:12]
REQUIRED = np.tile(np.eye(3, dtype=int), (8, 1))
KEY = np.arange(len(ITEMS)) % 4
DIFFICULTY = REQUIRED @ [-0.5, 0.1, 0.7] + np.random.default_rng(0).normal(0, 0.4, len(ITEMS))
STUDENTS, FOLLOWED = 1200, 300
RISE = 0.5  # from autumn to spring
GAP = 0.4  # the girls' lead in every skill
LEAKED, DISPUTED = "q05", "q19"


def write_files(root: Path) -> None:
    """Every year's students are equally able. The new items of 2025 are harder, and one anchor has leaked."""
    first = _cohort(_skills(1), DIFFICULTY, 1)
    harder = np.where(np.isin(ITEMS, ANCHORS), 0, 0.6) - np.isin(ITEMS, LEAKED)
    _write_year(root / "2024", first)
    _write_corrections(root / "2024", first)
    _write_year(root / "2025", _cohort(_skills(2), DIFFICULTY + harder, 2))
    pl.DataFrame({"2024": ANCHORS, "2025": ANCHORS}).write_csv(root / "2025/anchors.csv")
    _write_year(root / "2026", _cohort(_skills(5), DIFFICULTY, 5))
    (root / "2026/study.toml").write_text('qmatrix = "qmatrix.csv"\nkey = "key.csv"\n')

    followed = _skills(3)[-FOLLOWED:]
    for sitting, skills, seed in (("autumn", followed, 3), ("spring", followed + RISE, 4)):
        responses = _cohort(skills, DIFFICULTY, seed).with_columns(student_id="sim-00" + pl.col("student_id"))
        responses.write_csv(root / f"{sitting}.csv")


def _write_corrections(folder: Path, responses: pl.DataFrame) -> None:
    faulty = pl.concat([responses, responses.slice(1, 1)])
    faulty[19, "q07"] = "9"
    faulty.write_csv(folder / "first-export.csv")

    key = _key()
    key[ITEMS.index(DISPUTED), "key"] = "C|D"
    key.write_csv(folder / "corrected-key.csv")

    remarked = responses.slice(1, 1).with_columns(pl.lit(key).alias(item) for item, key in _key().rows())
    late = responses.head(1).with_columns(student_id=pl.lit("09001"))
    pl.concat([remarked, late]).write_csv(folder / "appeals.csv")


def _skills(seed: int) -> np.ndarray:
    """Girls are the even rows. The first school is weak in algebra."""
    factors = np.random.default_rng(100 + seed).standard_normal((STUDENTS, 4))
    skills = 0.6**0.5 * factors[:, :1] + 0.4**0.5 * factors[:, 1:]
    skills[::2] += GAP
    skills[: STUDENTS // 4, 1] -= 0.6
    return skills - GAP / 2


def _cohort(skills: np.ndarray, difficulty: np.ndarray, seed: int) -> pl.DataFrame:
    random, rows = np.random.default_rng(seed), np.arange(len(skills))
    success = 0.1 + 0.9 * expit(2 * (skills @ REQUIRED.T - difficulty))
    slips = random.integers(1, 4, success.shape) * (random.random(success.shape) > success)
    return pl.DataFrame(
        {
            "student_id": [f"{row + 1:05}" for row in rows],
            "school": np.array(["North", "South", "East", "West"])[4 * rows // len(rows)],
            "sex": np.array(["F", "M"])[rows % 2],
            **dict(zip(ITEMS, _letters(KEY + slips).T, strict=True)),
        }
    )


def _letters(options: np.ndarray) -> np.ndarray:
    return np.array(list("ABCD"))[options % 4]


def _key() -> pl.DataFrame:
    return pl.DataFrame({"item": ITEMS, "key": _letters(KEY)})


def _write_year(folder: Path, responses: pl.DataFrame) -> None:
    folder.mkdir()
    responses.write_csv(folder / "responses.csv")
    _key().write_csv(folder / "key.csv")
    pl.DataFrame({"item": ITEMS, **dict(zip(SKILLS, REQUIRED.T, strict=True))}).write_csv(
        folder / "qmatrix.csv"
    )
