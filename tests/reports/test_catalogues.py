"""The catalogues agree with the source, and with each other."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import pytest

from tasks.wording.catalogues import catalogue, languages, placeholders
from tasks.wording.findings import TOPICS

ROOT = Path(__file__).parents[2]
PACKAGES = ("cdm_engine", "expectations", "flows", "tasks", "warehouse")
CONSTRUCTORS = {f"cdm_engine.findings.{name}" for name in ("note", "warning", "error", "reason")}
PLURAL = re.compile(r"_(zero|one|two|few|many)$")


def constructor_calls(source):
    """Under whatever name the constructors were imported."""
    nodes = list(ast.walk(ast.parse(source)))
    imported = {
        alias.asname or alias.name: f"{node.module}.{alias.name}"
        for node in nodes
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    for node in nodes:
        if isinstance(node, ast.Call):
            head, dot, rest = ast.unparse(node.func).partition(".")
            if imported.get(head, head) + dot + rest in CONSTRUCTORS:
                yield node


@pytest.fixture(scope="module")
def calls():
    sources = (file.read_text("utf-8") for package in PACKAGES for file in (ROOT / package).rglob("*.py"))
    return [call for source in sources if "findings" in source for call in constructor_calls(source)]


@pytest.fixture(scope="module")
def made(calls):
    """The key of each finding that the source can make, with the parameters that it is given there."""
    return [(f"findings.{call.args[0].value}", {each.arg for each in call.keywords}) for call in calls]


def forms(language):
    """Each key's phrases: the general one and its plural forms."""
    phrases, found = catalogue(language), defaultdict(list)
    for key, phrase in phrases.items():
        stem = PLURAL.sub("", key)
        found[stem if stem in phrases else key].append(phrase)
    return found


def blanks(phrases):
    return {(name, style) for phrase in phrases for _, name, style in placeholders(phrase) if name}


def test_the_scan_finds_calls_however_they_were_imported():
    source = """
from cdm_engine import findings
from cdm_engine.findings import note, reason as why
findings.warning("fit.a", "", detail=why("fit.b")), note("fit.c", ""), log.warning("not a finding")
"""
    assert {call.args[0].value for call in constructor_calls(source)} == {"fit.a", "fit.b", "fit.c"}


def test_every_code_and_parameter_name_is_literal(calls):
    hidden = [
        ast.unparse(call)
        for call in calls
        if not isinstance(call.args[0], ast.Constant) or any(each.arg is None for each in call.keywords)
    ]
    assert hidden == []


def test_every_code_has_a_topic_that_gives_it_a_place(made):
    assert {key.split(".")[1] for key, _ in made} - set(TOPICS) == set()


@pytest.mark.parametrize("language", languages())
def test_every_finding_has_a_sentence_and_every_sentence_a_finding(made, language):
    assert {key for key in forms(language) if key.startswith("findings.")} == {key for key, _ in made}


@pytest.mark.parametrize("language", languages())
def test_every_finding_is_given_what_its_sentence_needs(made, language):
    phrases = forms(language)
    for key, given in made:
        needed = {name for name, _ in blanks(phrases[key])} | ({"n"} if len(phrases[key]) > 1 else set())
        assert needed <= given, key


@pytest.mark.parametrize("language", sorted(set(languages()) - {"en"}))
def test_a_language_has_every_english_phrase_with_the_same_blanks_and_columns(language):
    def outline(language):
        """A language may leave out a count that serves only to choose the plural."""
        return {
            key: (blanks(phrases) - {("n", "")}, phrases[0].count("|"))
            for key, phrases in forms(language).items()
            if not key.startswith("terminal.")
        }

    assert outline(language) == outline("en")
