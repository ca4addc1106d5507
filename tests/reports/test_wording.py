import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from cdm_engine.findings import error, note, reason, warning
from tasks.reports.contents.notes import notes, reasons
from tasks.runtime.stored import Tables, row_type
from tasks.wording import sentences
from tasks.wording.catalogues import catalogue
from tasks.wording.findings import decode, encode, encode_parameters, in_order
from tasks.wording.sentences import Words, hundredths, percent
from warehouse.folders import Scratch
from warehouse.schema.runs import FINDINGS
from warehouse.schema.statistics import RELIABILITY

INQUIRY = "Scientific Inq. skills"
NEVER_ALONE = warning("skills.never_alone", "A1", attribute="A1")


@pytest.fixture
def say(monkeypatch):
    """`say(phrase, language="en", **values)`, with `one` for its singular."""

    def render(phrase, language="en", one=None, **values):
        phrases = catalogue(language) | {"test.it": phrase} | ({"test.it_one": one} if one else {})
        monkeypatch.setattr(sentences, "phrasebook", lambda *_: phrases)
        return Words(language, {"A1": INQUIRY})("test.it", **values)

    return render


def row(table, **values):
    return row_type(table)(**dict.fromkeys(column.name for column in table.columns) | values)


@pytest.mark.parametrize(
    ("phrase", "value", "expected"),
    [
        ("{x}", np.int64(361967), "361,967"),
        ("{x:0}", 2020, "2020"),
        ("{x:0.0%}", np.float32(0.456), "45.6%"),
        ("{x:+0.00;-0.00}", 0.126, "+0.13"),
        ("{x:+0.00;-0.00}", -0.0, "+0.00"),
        ("{x:0.00}", float("nan"), "–"),
        ("{x}", "007 {x}", "007 {x}"),
        ("{x}", "A1", "A1"),
        ("{x:skill}", ("A1", "A2"), f"{INQUIRY}, A2"),
        ("{x}", np.arange(8), "0, 1, 2, 3, 4, 5, 6, 7"),
        ("{x}", np.arange(9), "0, 1, 2, 3, 4 and 4 more"),
    ],
)
def test_a_value_is_shown_as_its_placeholder_says(say, phrase, value, expected):
    assert say(phrase, x=value) == expected


def test_one_takes_the_singular(say):
    assert [say("{n} items", one="one item", n=n) for n in (0, 1, 21)] == ["0 items", "one item", "21 items"]
    assert say("{n} 道题", "zh", one="仅一道题", n=1) == "仅一道题"


def test_nested_sentences_follow_one_another_and_clauses_make_a_list(say):
    sentence = Words("en", {"A1": INQUIRY}).finding(NEVER_ALONE)
    assert say("{x}", x=[NEVER_ALONE] * 2) == f"{sentence} {sentence}"
    assert say("{x}", x=[reason("fit.item", item="q1", rmsea=0.1)] * 2) == "q1 (0.100), q1 (0.100)"


def test_a_list_of_clauses_is_cut_to_the_worst(say):
    changes = [reason("qmatrix.needs", item=f"q{n}", attribute="A2", sure=0.9 + n / 100) for n in range(9)]
    assert re.fullmatch(r"q8 .*q7 .*q6 .*q5 .*q4 \(add A2, 94% sure\) and 4 more", say("{x}", x=changes))


def read_back(table, *rows):
    """As a report reads them from a stored run."""
    (folder := Scratch()).write(table, [vars(each) for each in rows])
    return Tables(folder)[table]


def test_a_name_with_a_full_stop_in_it_survives_in_chinese():
    stored = row(FINDINGS, **vars(NEVER_ALONE) | {"parameters": encode_parameters(NEVER_ALONE)})
    [told] = notes([stored], Words("zh", {"A1": INQUIRY}))
    assert INQUIRY in told.text
    assert not any(each.isascii() and each.isalpha() for each in told.text.replace(INQUIRY, ""))


def test_what_was_stored_without_a_code_is_shown_in_english_with_warnings_first():
    rows = read_back(
        FINDINGS,
        row(FINDINGS, severity="info", subject="sample", message="Noted."),
        row(FINDINGS, severity="warning", subject="A1", message="Mind A1."),
    )
    assert [each.text for each in notes(rows, Words("zh", {"A1": INQUIRY}))] == [f"Mind {INQUIRY}.", "Noted."]


def test_a_stored_finding_that_the_catalogue_has_dropped_is_shown_as_stored():
    stored = row(FINDINGS, severity="info", message="Noted.", code="fit.retired", parameters="{}")
    assert [each.text for each in notes([stored], Words("zh"))] == ["Noted."]


def test_each_reason_is_given_once_in_the_readers_language():
    why = reason("statistics.no_alpha")
    coded = row(RELIABILITY, reason="In English.", reason_findings=encode([why]))
    rows = read_back(RELIABILITY, coded, row(RELIABILITY), coded, replace(coded, reason_findings=None))
    assert reasons(rows, Words("zh")) == [Words("zh").finding(why), "In English."]


def test_findings_come_back_from_json_with_those_nested_in_them():
    inner = reason("fit.item", item="题1", rmsea=np.float64(0.25))
    text = encode([warning("fit.items", "fit", items=(inner,), n=np.int64(1), gap=np.nan, at=np.arange(2))])
    assert decode(text) == [warning("fit.items", "fit", items=[inner], n=1, gap=None, at=[0, 1])]
    assert json.loads(encode_parameters(inner)) == {"item": "题1", "rmsea": 0.25}


def test_a_wrong_key_comes_before_advice_on_the_qmatrix():
    expected = [
        error("results.a", ""),
        warning("key.z", ""),
        warning("key.a", ""),
        warning("qmatrix.a", ""),
        note("key.a", ""),
    ]
    assert in_order([expected[k] for k in (4, 3, 1, 0, 2)]) == expected


def test_rounding_claims_neither_none_nor_all():
    shown = [percent(share) for share in (0, 0.004, 0.5, 0.996, 1, None)]
    assert shown == ["0%", "<1%", "50%", ">99%", "100%", "–"]
    assert [hundredths(p) for p in (0.3549, 0.355, 0.7049, 0.705)] == [35, 36, 70, 71]


def test_no_report_imports_prefect():
    script = """
import importlib, pkgutil, sys, tasks.reports
for module in pkgutil.walk_packages(tasks.reports.__path__, "tasks.reports."):
    importlib.import_module(module.name)
sys.exit("prefect" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
