"""One run, in the words that its study file gives now, and in any language that it adds."""

import json
import re
import tomllib

import pytest

from tasks.simulation.cohorts import write_reading_exam
from tasks.study import Study
from tasks.wording.catalogues import as_toml, phrasebook
from tests.boards import cogpath
from tests.reports.papers import QUICK, text
from warehouse.errors import Refusal

FIRST = """
[attributes]
A1 = { name = "Counting", description = "Counts to ten." }
[levels]
names = ["Low", "Middle", "High"]
"""
SECOND = """
[attributes]
a2 = { name = "It's adding", description = "Adds." }
[levels]
descriptors = ["Begins.", "Goes on.", "Ends."]
[reports]
title = "Sums"
use = "For lessons."
[reports.languages.zh]
title = "算术"
use = "用于教学。"
attributes.A2 = { name = "加法", description = "会加。" }
levels = { names = ["初级", "中级", "高级"], descriptors = ["起步。", "发展。", "完成。"] }
[reports.languages.fr]
catalogue = "fr.toml"
"""
FRENCH = '[mastery]\ntitle = "Ce qui est acquis"\n[class]\nsize = "{n} élèves"'


@pytest.fixture(scope="module")
def exam(small_exam):
    return small_exam(students=1200)


def write_study(folder, words, french=FRENCH):
    (folder / "fr.toml").write_text(french, "utf-8")
    (folder / "study.toml").write_text(QUICK + words, "utf-8")
    return folder / "study.toml"


@pytest.fixture(scope="module")
def first(new_board, exam, tmp_path_factory):
    board = new_board()
    board.ingest(exam, study=write_study(tmp_path_factory.mktemp("study"), FIRST))
    return board


@pytest.fixture(scope="module")
def second(first, exam, tmp_path_factory):
    """The same files again, with other words and no analysis. Its catalogue file is gone."""
    folder = tmp_path_factory.mktemp("again")
    board = first.copy(folder / "warehouse")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("flows.ingest.analyse", lambda run: pytest.fail("It was analysed again."))
        board.ingest(exam, study=write_study(folder, SECOND))
    (folder / "fr.toml").unlink()
    return board


@pytest.mark.parametrize("place", ["main", "history"])
def test_new_words_make_no_new_run_and_sql_shows_them(first, second, place):
    assert second.sql("select run_id from runs").equals(first.sql("select run_id from runs"))
    skills = second.sql(f"select name, description from {place}.attributes order by position").rows()
    assert skills == [("A1", None), ("It's adding", "Adds."), ("A3", None)]
    levels = second.sql(f"select name, descriptor from {place}.levels order by level").rows()
    assert levels == [("Level 1", "Begins."), ("Level 2", "Goes on."), ("Level 3", "Ends.")]
    settings = second.sql("select settings from runs").item()
    assert json.loads(settings)["attributes"]["A2"]["name"] == "It's adding"
    assert not re.search("Counting|Middle|élèves", settings)


def test_another_number_of_levels_is_another_analysis(tmp_path):
    three, two = (Study.load(write_study(tmp_path, words)) for words in (FIRST, FIRST.replace('"Low", ', "")))
    assert three.unworded() == Study.load(write_study(tmp_path, "")).unworded() != two.unworded()


def test_new_words_for_an_unknown_attribute_are_refused(first, exam, tmp_path):
    with pytest.raises(Refusal, match="describes B1, but the attributes are A1"):
        first.ingest(exam, study=write_study(tmp_path, FIRST.replace("A1", "B1")))


@pytest.mark.parametrize("options", [[], ["--technical"], ["--student", "pupil-00001"]])
def test_each_language_has_its_own_words_and_none_of_the_others(report, second, options):
    english, chinese = (
        text(report(*options, "--language", code, board=second, exam="small").partition("study.toml")[0])
        for code in ("en", "zh")
    )
    assert all(words in english for words in ("Sums", "It's adding", "Adds."))
    assert all(words in chinese for words in ("算术", "加法", "会加。"))
    assert re.search("[初中高]级", chinese)
    assert not re.search("Counting|Middle|[一-鿿]", english)
    assert not re.search("Sums|adding|Adds|Begins|Goes on|Ends|For lessons|Level", chinese)


def test_one_file_adds_a_language_with_its_own_numbers_and_what_it_lacks_is_told(second, tmp_path):
    cohort = ("report", "--exam", "small", "--year", 2020)
    result = second.cli(*cohort, "--language", "fr", "--out", tmp_path / "fr.html")
    page, share = (tmp_path / "fr.html").read_text(), second.sql("from attribute_mastery")["mastery"][0]
    assert '<html lang="fr"' in page
    assert all(
        each in text(page) for each in ("Ce qui est acquis", "1 200", f"{share:.1%}".replace(".", ","))
    )
    assert not re.search(r"\d\.\d+%", text(page))
    assert "stay in English" in result.stderr
    assert "title, use, levels.descriptors, attributes.A2.name" in result.stderr


@pytest.mark.parametrize(
    ("code", "tag", "is_told"),
    [("zh_CN", "zh-Hans-CN", False), ("zh-CN", "zh-Hans-CN", False), ("zh_TW", "zh-Hans", True)],
)
def test_a_region_gets_its_languages_words_and_is_told_if_the_script_is_not_its_own(
    second, tmp_path, code, tag, is_told
):
    out = tmp_path / "report.html"
    result = second.cli("report", "--exam", "small", "--year", 2020, "--language", code, "--out", out)
    page = out.read_text("utf-8")
    assert all(each in page for each in (f'<html lang="{tag}"', "加法", "主要发现"))
    assert ("以簡體中文顯示" in page) == ("in Simplified Chinese" in result.stderr) == is_told


def test_a_whole_catalogue_in_traditional_characters_needs_no_notice(report, first, tmp_path):
    words = '[reports]\nlanguage = "zh_TW"\nlanguages.zh_Hant.catalogue = "fr.toml"'
    study = write_study(tmp_path, words, as_toml("zh").replace("主要发现", "主要發現"))
    page = report("--study", study, board=first, exam="small")
    assert all(each in page for each in ('<html lang="zh-Hant-TW"', "主要發現"))
    assert "以簡體中文顯示" not in page


def test_a_report_can_take_its_words_from_a_study_file_and_store_nothing(report, first, tmp_path):
    options = ("--study", write_study(tmp_path, SECOND), "--language", "zh")
    assert "加法" in report(*options, board=first, exam="small")
    assert first.sql("from attributes")["name"][0] == "Counting"


def test_the_printed_phrases_are_a_whole_catalogue(tmp_path):
    printed = cogpath("dictionary", "--phrases", "zh").stdout
    own = Study.load(write_study(tmp_path, SECOND, printed)).reports.languages["fr"].phrases
    assert tomllib.loads(printed)["band"]["mastery"] == "已掌握"
    spoken = {key: phrase for key, phrase in phrasebook("fr", own).items() if not key.startswith("terminal.")}
    assert spoken == phrasebook("zh", {})


@pytest.mark.parametrize(
    ("words", "french", "message"),
    [
        (SECOND, '[class]\nsize = "{nombre} élèves"', "class.size: the English phrase has no {nombre}"),
        (SECOND, '[class]\nsize = "{n élèves"', "a brace is not closed"),
        (SECOND, '[marks]\ncolumns = "Compétence"', "needs 3 headings"),
        (SECOND, "[marks", "fr.toml is not TOML"),
        (SECOND, "", "has none of the reports' phrases"),
        (SECOND.replace("fr.toml", "absent.toml"), "", "There is no catalogue at"),
        (SECOND.replace('"初级", ', ""), FRENCH, "must word each of the 3 levels"),
        (SECOND.replace("languages.fr", "languages.french"), FRENCH, "french is not a language's code"),
        ('[reports]\nlanguage = "de"', "", "de needs a `catalogue`"),
    ],
)
def test_a_mistake_in_a_language_is_refused_before_any_work(tmp_path, words, french, message):
    with pytest.raises(Refusal, match=re.escape(message)):
        Study.load(write_study(tmp_path, words, french))


def test_the_demo_has_all_its_words_in_chinese_too(tmp_path):
    languages = Study.load(write_reading_exam(tmp_path, 10, 0).with_name("study.toml")).wording.languages
    english, chinese = languages["root"], languages["zh"]
    assert chinese.title
    assert chinese.attributes.keys() == english.attributes.keys()
    assert all(words for each in (*chinese.attributes.values(), chinese.levels) for _, words in each)
