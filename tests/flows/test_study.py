import re
import tomllib
from pathlib import Path

import pytest

from expectations.input_profiles import COLUMNS
from expectations.settings import BoardExpectation
from tasks.intake.opening import name_run
from tasks.study import Study
from tasks.study.sections import AttributeSettings
from warehouse.errors import Refusal

EXAMPLE = Path(__file__).parents[2] / "examples" / "study.toml"


def study_file(folder, text):
    folder.mkdir(exist_ok=True)
    (folder / "study.toml").write_text(text, encoding="utf-8-sig")
    return folder / "study.toml"


def test_paths_are_relative_to_the_file_and_an_option_takes_their_place(tmp_path):
    file = study_file(tmp_path, 'qmatrix = "q.csv"\nkey = "k.csv"\n[design]\nraters = ["a.csv", "b.csv"]')
    assert Study.load(file, key=Path("mine.csv"), anchors=None).files() == {
        "qmatrix": tmp_path / "q.csv",
        "key": Path.cwd() / "mine.csv",
        "design.raters.0": tmp_path / "a.csv",
        "design.raters.1": tmp_path / "b.csv",
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[models]\nstrats = 3", "models.strats: there is no such setting"),
        ('[models]\nstarts = "many"', "models.starts: Input should be a valid integer"),
        ("qmatrix = q.csv", "is not TOML"),
    ],
)
def test_a_mistake_is_refused_by_name(tmp_path, text, message):
    with pytest.raises(Refusal, match=message):
        Study.load(study_file(tmp_path, text))


def test_the_example_holds_the_defaults_and_names_every_setting_and_no_other():
    assert Study.load(EXAMPLE) == Study()
    uncommented = re.sub(r"(?m)^# ?(?=\w+ = |\[+[\w.\"]+\])", "", EXAMPLE.read_text())
    written = tomllib.loads(uncommented)
    assert written.keys() == Study.model_fields.keys()
    for name, section in written.items():
        known = getattr(Study.model_fields[name].annotation, "model_fields", None)
        assert known is None or section.keys() == known.keys(), name
    assert written["attributes"]["A6"].keys() == AttributeSettings.model_fields.keys()
    assert written["expectations"][0].keys() >= BoardExpectation.model_fields.keys()


def test_the_example_names_only_real_columns_of_the_profiles():
    table = EXAMPLE.read_text().partition("Main columns\n")[2].partition("#\n")[0]
    profiles = re.findall(r"(?m)^#   (\w+) .*?  (\w+,(?:.*,\n)*.*)", table)
    assert {name for name, _ in profiles} == COLUMNS.keys()
    for name, columns in profiles:
        assert set(re.findall(r"\w+", columns)) <= COLUMNS[name].keys(), name


def test_a_run_is_named_by_its_cohort_its_files_and_its_settings(small_exam, tmp_path):
    exam, copy, other = small_exam(), small_exam(), small_exam(seed=1)

    def name(files=exam, title="e", year=2020, **settings):
        return name_run(title, year, files.responses, Study(qmatrix=files.qmatrix, **settings), tmp_path)[0]

    assert name(copy) == name()
    copy.qmatrix.write_text(copy.qmatrix.read_text().replace("A1", "B1"))
    assert (
        len({name(), name(copy), name(other), name(title="f"), name(year=2021), name(models={"seed": 1})})
        == 6
    )


@pytest.mark.parametrize(("title", "year"), [("", 2020), ("e ", 2020), ("a\nb", 2020), ("e", 20201)])
def test_a_mistyped_cohort_is_refused(small_exam, tmp_path, title, year):
    with pytest.raises(Refusal):
        name_run(title, year, small_exam().responses, Study(), tmp_path)
