"""On every real exam, each headline says what its table holds, and no more."""

import re
from collections import Counter
from dataclasses import dataclass

import pytest

from tasks.reports.contents.results import Results
from tasks.reports.contents.roster import roster, students
from tasks.reports.pages.classes import ClassPages
from tasks.reports.pages.students import StudentPages
from tasks.reports.terminal.summary import summary
from tests.reports.papers import section, table_rows, text
from tests.reports.real_exams import REAL_EXAMS

VIEWS = (
    *("attribute_mastery", "learning_order", "levels", "knowledge_states", "students"),
    *("attribute_reliability", "reliability", "skill_evidence", "findings", "validations"),
    *("model_fits", "ability_fit", "absolute_fit"),
)
FIRM = 0.795
NO_ORDER = "No order of learning can be concluded."


@dataclass(frozen=True)
class Told:
    """What the board is told of one exam, and the tables that it must agree with."""

    cohort: str
    technical: str
    terminal: str
    tables: dict

    @property
    def findings(self):
        return text(self.cohort.partition("Main findings")[2].partition("<nav")[0])

    @property
    def determined(self):
        return self.tables["attribute_mastery"].filter("is_determined").sort("mastery")

    def has(self, code):
        return code in self.tables["findings"]["code"]


@pytest.mark.parametrize("name", REAL_EXAMS)
def test_each_headline_holds_to_its_table(real_exam, report, name):
    board = real_exam(name)
    pages = (report(*options, board=board, exam="real") for options in ([], ["--technical"]))
    terminal = summary(board.warehouse, board.warehouse.snapshot().current_run("real", 2020).run_id)
    told = Told(*pages, " ".join(terminal.split()), read_views(board))
    of_skills = (mastery, order, added_value, accuracy, diagnosing_model)
    for check in (
        *(of_skills if len(told.determined) else [totals]),
        doubts,
        levels,
        models,
        checks,
        brevity,
    ):
        check(told)
    if name == "timss2003":
        assert NO_ORDER in told.findings
    is_poor = told.has("fit.poor") and len(told.determined) > 0
    assert ["fits this exam poorly" in page for page in a_students_and_a_class_page(board)] == [is_poor] * 2
    assert is_poor or name != "fractions"


def a_students_and_a_class_page(board):
    results = Results.of(board.warehouse, board.warehouse.snapshot().current_run("real", 2020))
    few = list(students(roster(results).head(3)))
    return StudentPages(results).page(few[0]), ClassPages(results).page({}, few)


def read_views(board):
    with board.connect(*VIEWS) as connection:
        return {view: connection.sql(f"from {view}").pl() for view in VIEWS}


def span(shares):
    low, high = (f"{share:.0%}".replace("100%", ">99%") for share in (shares.min(), shares.max()))
    low = "<1%" if low == "0%" and shares.min() > 0 else low
    return low if low == high else f"{low} to {high}"


def mastery(told):
    unknown = told.tables["attribute_mastery"].filter(is_determined=False)["attribute"]
    assert ("This exam cannot determine" in told.findings) == bool(len(unknown))
    if len(told.determined) > 1:
        least, *_, most = told.determined.rows(named=True)
        named = (
            "from {mastery:.0%} for {attribute}".format(**most) + " down to {mastery:.0%} for {attribute}."
        )
        close = f"from {least['mastery']:.0%} to {most['mastery']:.0%}, which is too close"
        assert (
            named.format(**least) if most["mastery_low"] >= least["mastery_high"] else close
        ) in told.findings
        assert f"Mastery {least['attribute']} {least['mastery']:.0%}" in told.terminal


def order(told):
    steps = told.tables["learning_order"].drop_nulls("place").sort("place")
    firm = steps.filter(steps["support"] >= FIRM)["attribute"].to_list()
    is_clear = 2 * len(firm) >= len(steps)
    for said in (
        (told.findings, told.terminal, text(section(told.technical, "routes"))) if len(steps) > 1 else ()
    ):
        assert (NO_ORDER in said) != is_clear
        if stated := re.search(r"order of learning is (clear only in part: )?(.*?)\. ", said):
            assert re.split(" [→/] ", stated[2]) == steps["attribute"].to_list()
            assert stated[1] or len(firm) == len(steps)
        assert bool(stated) == is_clear
    if shares := re.search(r"(\d+)% of students stand .* holds (\d+)%", told.findings):
        assert int(shares[1]) >= int(shares[2])
    if advice := re.search(r"For (\d+)% of students, the next thing to learn is (.*?)\. ", told.findings):
        assert is_clear
        assert advice[2] in firm
        is_next = (told.tables["knowledge_states"]["next_attribute"] == advice[2]).fill_null(False)
        assert int(advice[1]) == pytest.approx(100 * weighted_mean(told, is_next), abs=0.5)
    assert is_clear or not re.search("usually gained|step by step|Dominant path", told.cohort)
    assert is_clear or " Path " not in told.terminal


def weighted_mean(told, values):
    """Of values in the order of `knowledge_states`."""
    rows = told.tables["knowledge_states"].select("student_id", value=values)
    rows = rows.join(told.tables["students"], "student_id")
    return (rows["value"] * rows["weight"]).sum() / rows["weight"].sum()


def of_determined(told):
    return told.tables["attribute_reliability"].join(told.determined, "attribute", "semi")


def added_value(told):
    shares = of_determined(told)["beyond_total"]
    lead = (
        "more than" if shares.max() >= 0.1 else "only a little" if shares.max() >= 0.03 else "almost nothing"
    )
    assert f"The skills tell {lead}" in told.findings
    assert f"a further {span(shares)} of" in told.findings
    assert lead == "more than" or "may need different lessons" not in told.cohort


def accuracy(told):
    assert f"on one skill is right an estimated {span(of_determined(told)['accuracy'])} of" in told.findings
    assert not (told.has("fit.poor") and re.search("No serious misfit|fits on the whole", told.findings))


def diagnosing_model(told):
    model, shown = told.tables["skill_evidence"]["mastery_model"].item(), section(told.technical, "models")
    assert f"Model {model}:" in told.terminal
    assert "BIC" not in told.terminal
    assert f"fit of the {model} model" in shown
    assert ("It does not fit the answers" if told.has("fit.poor") else "It fits the answers") in shown
    srmsr = told.tables["absolute_fit"].filter(model="diagnostic")["srmsr"].item()
    assert table_rows(shown)[1][1] == f"{srmsr:.3f}"


def totals(told):
    """Without verdicts the totals are shown, and nothing is said of a diagnosis."""
    scores, shown = told.tables["knowledge_states"]["total_score"], section(told.cohort, "totals")
    mean = float(re.search(r"The mean total is ([\d.]+),", shown)[1])
    assert mean == pytest.approx(weighted_mean(told, scores), abs=0.0051)
    assert sum(int(row[1]) for row in table_rows(shown)[1:]) == len(scores)
    for said in (text(told.cohort), text(told.technical), told.terminal):
        assert not re.search("are diagnosed by|that diagnoses|diagnoses look|Accuracy of the diag", said)


def doubts(told):
    """They come before every figure, and nowhere else."""
    has_verdicts, alpha = len(told.determined) > 0, told.tables["reliability"]["cronbach_alpha"].item()
    expected = {
        "not reliable enough": alpha < 0.795,
        "fits this exam poorly": has_verdicts and told.has("fit.poor"),
        "Read differences between": has_verdicts and told.has("skills.mixed"),
        "as tentative": has_verdicts and told.has("estimation.few_students"),
    }
    pages = (page.partition('class="tiles"')[::2] for page in (told.cohort, told.technical))
    for first, rest in (*pages, re.split(" (?:Model|Levels) ", told.terminal, maxsplit=1)):
        assert {words: words in first for words in expected} == expected
        assert not any(words in rest for words in expected)


def levels(told):
    students, cards = told.tables["knowledge_states"], text(section(told.cohort, "levels"))
    for level, name in told.tables["levels"].select("level", "name").rows():
        is_own = students["ability_level"] == level
        assert f"{name} ({weighted_mean(told, is_own):.0%})" in told.findings
        if is_own.sum() >= 10:
            low, high = re.search(rf"{name} \d+% At least .*? total of (\d+)(?: to (\d+))?", cards).groups()
            is_within = is_own & students["total_score"].is_between(int(low), int(high or low))
            assert weighted_mean(told, is_within) / weighted_mean(told, is_own) >= 0.8


def models(told):
    """The lowest BIC is the table's lowest, and only the models that were fitted are named and spelt out."""
    shown, fitted = section(told.technical, "models"), set(told.tables["model_fits"]["model"])
    assert bool(shown) == bool(fitted)
    named = set(
        re.findall(
            r"\b(?:GDINA|DINA|DINO|ACDM|LLM|RRUM|LCDM)\b", text(told.technical.partition('id="reproduce"')[0])
        )
    )
    assert named <= set(re.findall("<dt>(.*?)</dt>", shown))
    assert named <= fitted or "mixed" in fitted  # which is made of the others
    if fitted:
        header, *rows = table_rows(shown.partition("maximum likelihood")[2].partition("</table>")[0])
        bics = {row[0]: int(row[header.index("BIC")].replace(",", "")) for row in rows}
        lowest = re.search(r"The lowest BIC \(✓\) is that of (.*?)\.", shown)[1]
        assert min(bics, key=bics.get).lower().startswith(lowest.lower())
        assert min(bics.values()) == round(
            min(*told.tables["model_fits"]["bic"], *told.tables["ability_fit"]["bic"])
        )
        assert {name.lower() for name in header[2:]} <= set(re.findall("<dt>(.*?)</dt>", shown.lower()))
    for table in re.findall(
        "<table.*?</table>",
        told.technical.partition('id="dimensions"')[0] + shown + section(told.technical, "questions"),
        flags=re.DOTALL,
    ):
        header, *rows = table_rows(table)
        assert all(any(cell not in ("", "–") for cell in column) for column in zip(*rows, strict=True)), (
            header
        )


def checks(told):
    failed = told.tables["validations"].filter(success=False)["rule"].to_list()
    assert [row[0] for row in table_rows(section(told.technical, "checks"))[1:]] == failed


def brevity(told):
    """No sentence lists more than eight things, and no warning is given twice."""
    for page in (told.cohort, told.technical):
        warnings = re.findall(
            r'(?:caveat">|<li class="caution">|<li><span class="flag">)(.*?)</(?:p|li)>', page, re.DOTALL
        )
        assert max(Counter(text(each).removeprefix("Warning ") for each in warnings).values(), default=1) == 1
    prose = text(re.sub("<(figure|table).*?</\\1>", "", told.cohort, flags=re.DOTALL))
    for sentence in re.split(r"\. |Mastery |Order ", re.sub(r"\(.*?\)", "", f"{prose} {told.terminal}")):
        assert sentence.count(", ") <= 8, sentence
