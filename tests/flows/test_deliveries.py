import stat
import time

import pytest

from tasks.intake.deliveries import survey
from warehouse.errors import Refusal


@pytest.fixture
def put(tmp_path):
    def write(name, text=""):
        time.sleep(0.02)  # file times move in ticks
        (tmp_path / "reading").mkdir(exist_ok=True)
        (tmp_path / "reading" / name).write_text(text)
        return tmp_path / "reading" / name

    return write


def test_a_file_waits_for_its_marker_however_long_it_has_lain(put, tmp_path):
    file = put("2024.csv", "student_id,item01\n")
    deliveries, notices = survey(tmp_path)
    assert not deliveries
    assert "touch 2024.csv.ready" in notices[0]
    put("2024.csv.ready")
    (delivery,), notices = survey(tmp_path)
    assert not notices
    assert (delivery.responses, delivery.parameters()) == (file, {"exam": "reading", "year": 2024})


def test_tables_beside_the_responses_are_taken_by_name(put, tmp_path):
    tables = {"qmatrix": put("qmatrix.xlsx"), "key": put("key.csv"), "hierarchy": put("hierarchy.csv")}
    for name in ("key.csv.bak", "2024.csv", "2024.csv.ready"):
        put(name)
    assert survey(tmp_path)[0][0].parameters() == {"exam": "reading", "year": 2024, **tables}
    put("key.xlsx")
    with pytest.raises(Refusal, match="two files for one table"):
        survey(tmp_path)[0][0].parameters()


def test_a_copy_that_starts_under_an_earlier_marker_is_not_taken(put, tmp_path):
    put("2024.csv")
    put("2024.csv.ready")
    (surveyed,), _ = survey(tmp_path)
    put("2024.csv", "half of a corrected fi")
    assert not surveyed.is_ready()
    assert not survey(tmp_path)[0]


def test_a_years_own_study_file_comes_first(put, tmp_path):
    *_, own, _ = map(put, ["2024.csv", "study.toml", "2024.toml", "2024.csv.ready"])
    assert survey(tmp_path)[0][0].parameters()["study"] == own


def test_a_file_named_hold_keeps_back_the_deliveries_of_its_exam(put, tmp_path):
    put("2024.csv")
    put("2024.csv.ready")
    (delivery,), _ = survey(tmp_path)
    assert not delivery.is_held()
    put("Hold.txt")
    assert delivery.is_held()


def test_an_answered_file_is_left_alone_unless_it_was_delivered_again_meanwhile(put, tmp_path):
    put("2024.csv")
    put("2024.csv.ready")
    (first,), _ = survey(tmp_path)
    put("2024.csv", "corrected")
    put("2024.csv.ready")
    first.answer("refused", "pupil-1")
    assert stat.S_IMODE(first.marker("refused").stat().st_mode) == 0o600
    (second,), _ = survey(tmp_path)
    second.answer("done", "Stored.")
    assert survey(tmp_path) == ([], [])
    assert not first.marker("refused").exists()


def test_a_misnamed_file_is_reported_once_and_so_is_a_marker_without_a_file(put, tmp_path):
    for name in ("final.csv", "final.csv.ready", "2024.cvs.ready"):
        put(name)
    deliveries, (marker, file) = survey(tmp_path)
    assert not deliveries
    assert "2024.cvs.ready marks no file" in marker
    assert "final.csv is not read" in file


def test_every_file_that_no_ingest_would_read_is_named_and_no_other(tmp_path):
    strays = ["2024.csv", "reading/24.csv", "reading/q-matrix.csv", "reading/old/2024.csv"]
    strays += ["reading/settings.toml", "maths/hierarchy.csv"]
    known = ["reading/qmatrix.csv", "reading/2023.csv.done", "reading/.2024.csv.part", "maths/skills.csv"]
    known += ["reading/hold"]
    for name in (*strays, *known):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "maths" / "study.toml").write_text('qmatrix = "skills.csv"')
    named = {notice.partition(" is not read")[0] for notice in survey(tmp_path)[1]}
    assert named == {str(tmp_path / name) for name in strays}


def test_a_cancelled_delivery_waits_for_a_new_marker_and_an_answered_one_keeps_its_answer(put, tmp_path):
    put("2024.csv")
    put("2024.csv.ready")
    (first,), _ = survey(tmp_path)
    first.cancel()
    assert survey(tmp_path) == ([], [])
    put("2024.csv.ready")
    (second,), _ = survey(tmp_path)
    first.cancel()
    second.answer("done", "Stored.")
    second.cancel()
    assert sorted(file.name for file in tmp_path.glob("*/*")) == ["2024.csv", "2024.csv.done"]
