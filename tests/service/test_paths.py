"""Files that a person means cogpath to read, but that lie or are named where it would not look."""

import pytest

from tasks.intake.deliveries import survey


def test_every_file_that_the_inbox_will_not_read_is_named_and_no_other(tmp_path):
    strays = ["2024.csv", "reading/24.csv", "reading/q-matrix.csv", "reading/old/2024.csv"]
    known = ["reading/qmatrix.csv", "reading/2023.csv.done", "reading/.2024.csv.part", "maths/skills.csv"]
    for name in (*strays, *known):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "maths" / "study.toml").write_text('qmatrix = "skills.csv"')
    named = {notice.partition(" is not read")[0] for notice in survey(tmp_path)[1]}
    assert named == {str(tmp_path / name) for name in strays}


@pytest.mark.parametrize("path", ["../t.csv", "../*.csv", "../below/../t.csv", "link/../t.csv"])
def test_a_query_can_read_a_file_above_the_working_folder(published, tmp_path, monkeypatch, path):
    (tmp_path / "t.csv").write_text("tutor\nKim\n")
    for folder in ("below", "beside"):
        (tmp_path / folder).mkdir()
    (tmp_path / "below" / "link").symlink_to(tmp_path / "beside")
    monkeypatch.chdir(tmp_path / "below")
    assert published.cli("sql", f"from '{path}'", "--format", "csv").output == "tutor\nKim\n"
