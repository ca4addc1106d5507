"""Reads every student's page as a sceptic would, and holds what it says to the SQL views."""

import re
from collections import Counter
from html import unescape

import numpy as np

from tasks.reports.contents.roster import roster, students
from tasks.reports.pages.classes import ClassPages
from tasks.reports.pages.students import StudentPages

VERDICTS = {
    "mastery": "Mastered",
    "partial": "Not clear yet",
    "non-mastery": "Not yet mastered",
    "undetermined": "Cannot be determined",
    "not_tested": "Not tested",
}
SKILL = re.compile(
    rf"({'|'.join(VERDICTS.values())}).*?(?:questions: ([\d.]+) of ([\d.]+)\.[^<]*)?</small>\s*"
    r'(?:<p class="why">(.*?)</p>)?',
    re.DOTALL,
)
SCALES = r"\bscale\b|linked"
EARNED = re.compile(r"earned ([\d.]+) of ([\d.]+)\.$")
REASONS = {
    "also needs? a skill not yet mastered": "non-mastery",
    "draw on a skill already mastered": "mastery",
    "hard for most students": "hard",
    "easy for most students": "easy",
    "rests on the other answers": "elsewhere",
    "answer the whole paper like this": "alike",
}


class Paper:
    """Each student's marks and verdicts, from SQL."""

    def __init__(self, board, results):
        def wide(view, on, values):
            rows = board.sql(f"select student_id, {on}, {values} from {view} where {run}")
            return rows.pivot(on, index="student_id", values=values).sort("student_id")

        run = f"run_id = '{results.run.run_id}'"
        items, self.worth = board.sql(f"select item, max_score from items where {run}").get_columns()
        self.worth, self.names = self.worth.to_numpy(), [each.name for each in results.attributes.values()]
        self.marks = wide("responses", "item", "score").select(*items).to_numpy()
        self.verdicts = wide("student_mastery", "attribute", "band").select(*results.attributes).rows()
        cells = set(board.sql(f"select item, attribute from qmatrix where {run} and is_required").rows())
        self.needs = np.array([[(item, name) in cells for item in items] for name in results.attributes])
        self.facility = (self.marks == self.worth).sum(axis=0) / np.isfinite(self.marks).sum(axis=0)
        self.next = board.sql(f"from knowledge_states where {run} order by student_id")["next_attribute"]

    def tally(self, row, is_counted):
        is_counted = is_counted & np.isfinite(self.marks[row])
        return self.marks[row, is_counted].sum(), self.worth[is_counted].sum()


def read_every_page(board, results):
    """Checks each distinct page, and the students' class page. Gives the number of each kind of reason."""
    pages, everyone = StudentPages(results), list(students(roster(results)))
    if not results.determined:
        for body in (pages.page(student).partition("<main>")[2] for student in everyone):
            assert not re.search("|".join([SCALES, *VERDICTS.values(), "What to learn next"]), body)
        return Counter()
    paper = Paper(board, results)
    found, seen, explained = Counter(), {}, []
    for row, student in enumerate(everyone):
        if student.answers not in seen:
            body = pages.page(student).partition("<main>")[2]
            assert not re.search(SCALES, body)
            _check_advice(body, paper, row, results)
            seen[student.answers] = list(_reasons(body, paper, row))
        found.update(seen[student.answers])
        explained.append(len(seen[student.answers]))
    _check_class(ClassPages(results).page({}, everyone[:300]), sum(explained[:300]), results)
    return found


def _reasons(body, paper, row):
    shown = [SKILL.search(each).groups() for each in body.split('<div class="skill">')[1:]]
    assert [verdict for verdict, *_ in shown] == [VERDICTS[each] for each in paper.verdicts[row]]
    for k, (verdict, earned, possible, why) in enumerate(shown):
        share = float(earned) / float(possible) if possible else None
        is_odd = {
            "Mastered": lambda share: share < 0.5,
            "Not yet mastered": lambda share: share >= 0.6,
            "Not clear yet": lambda share: share in (0, 1),
        }.get(verdict, lambda _: False)(share)
        assert bool(why) == is_odd, (row, k)
        if why:
            assert (float(earned), float(possible)) == paper.tally(row, paper.needs[k])
            yield next(iter([_check(each, paper, row, k, share) for each in _sentences(unescape(why))]))


def _sentences(why):
    return re.split(r"(?<=\.) (?=The verdict)", why)


def _check(sentence, paper, row, k, share):
    """Works out afresh the marks that a reason quotes. They must lie on the verdict's side."""
    [kind] = [kind for words, kind in REASONS.items() if re.search(words, sentence)]
    if kind == "alike":
        return kind
    if kind in VERDICTS:
        named = [
            j for j, name in enumerate(paper.names) if re.search(rf"[( ]{re.escape(name)}[,)]", sentence)
        ]
        assert {paper.verdicts[row][j] for j in named} == {kind}
        rest = paper.needs[k] & ~paper.needs[named].any(axis=0)
    elif kind == "elsewhere":
        rest = ~paper.needs[k]
    else:
        rest = paper.needs[k] & (paper.facility >= 0.5 if kind == "hard" else paper.facility < 0.6)
    earned, possible = paper.tally(row, rest)
    quoted = EARNED.search(sentence)
    assert (earned, possible) == (tuple(map(float, quoted.groups())) if quoted else (0, 0))
    assert kind not in (("easy", "mastery") if share < 0.5 else ("hard", "non-mastery"))
    assert not possible or (earned / possible >= 0.5 if share < 0.5 else earned / possible < 0.6)
    return kind


def _check_advice(body, paper, row, results):
    verdicts = dict(zip(paper.names, paper.verdicts[row], strict=True))
    advised = unescape("".join(re.findall(r'class="name">(.*?)</h', body)))
    lacking, unclear = (
        [name for name in verdicts if verdicts[name] == own] for own in ("non-mastery", "partial")
    )
    if not results.order_is_clear:
        assert advised == ", ".join(lacking or unclear)
        assert results.names([paper.next[row]]) == (own if len(own := lacking or unclear) == 1 else [])
        assert not re.search("order of learning|on the path", body)
        return
    order = results.names(each.attribute for each in results.profiles.order)
    assert advised == "".join(results.names([paper.next[row]]))
    assert advised in (lacking + unclear or [""])
    assert not (advised and set(lacking) & set(order[: order.index(advised)]))
    if mastered := [name for name in order if verdicts[name] == "mastery"]:
        first = f"the first {len(mastered)} of" if len(mastered) > 1 else "the first of"
        said = "all" if mastered == order else first if mastered == order[: len(mastered)] else len(mastered)
        assert f"You have mastered {said} " in body


def _check_class(page, explained, results):
    letters = re.findall(r"<sup>(\w)</sup>", page)
    assert len(letters) == explained
    assert set(letters) == set(re.findall(r"<li><b>(\w)</b> ", page))
    for words in ("on the path", "What to teach next", "the next thing to learn"):
        assert (words in page) == results.order_is_clear
