"""The manual has every setting, command, option and code, and names none that does not exist."""

import os
import re
from pathlib import Path

import pytest

from harness.hde import ROOT
from harness.process import run

BUILD = Path(os.environ.get("HDE_BUILD", ROOT / "build"))
CODE = r"(?:HDE|KFRB)\d{5}-[IWE]\b"
COMMON_OPTIONS = {"--config", "--help", "--version"}
PAGES = {"hdectl": "hdectl.1", "hded": "hded.8"}
SETTING_SECTIONS = {
    "top": "TOP-LEVEL SETTINGS",
    "node": "NODES",
    "server": "SERVERS",
    "destination": "DESTINATIONS",
    "receive": "THE RECEIVER",
    "tls": "THE RECEIVER",
    "table": "TABLES",
    "send": "TABLES",
}


def find(pattern, text):
    found = re.findall(pattern, text, re.MULTILINE)
    assert found, f"nothing matches {pattern}"
    return found


def read(*patterns):
    return "\n".join(path.read_text() for pattern in patterns for path in sorted(ROOT.glob(pattern)))


def sections(page, level="#"):
    """Each heading of that level, with the text up to the next one of the same or a higher level."""
    return dict(find(rf"^{level} (.+)\n((?:(?!#{{1,{len(level)}}} ).*\n)*)", read(f"man/{page}.scd")))


def terms(text):
    """The bold words in the heads of a page's definition lists."""
    return {word for head in re.findall(r"^\*.*(?=\n\t)", text, re.MULTILINE) for word in find(r"\*(.+?)\*", head)}


def settings():
    """Each section of hde.conf(5), with the names that the loader takes there."""
    found = {section: set() for section in SETTING_SECTIONS.values()}
    for kind, rows in find(r"const Setting (\w+)_settings\[\] = \{\n((?: .*\n)+)", read("daemon/config/parse/load*.c")):
        numbers = re.findall(r'QUEUE_FILE\("(\d+)"', rows)
        found[SETTING_SECTIONS[kind]] |= {*find(r'^ +\{"(\w+)", ', rows), *(f"qufile{n}" for n in numbers[::15])}
    return found


def help_text(program, *verb):
    return run([BUILD / "daemon" / program, *verb, "--help"]).stdout


def verbs(program):
    return find(r"^  ([a-z]+) ", help_text(program))


def options(program, *verb):
    return set(find(r"^  (--[a-z-]+)", help_text(program, *verb)))


def codes():
    return set(find(rf'^MESSAGE\(\w+,\s+"({CODE})"', read("daemon/base/message-table*.h")))


def documents():
    return read("README.md", "docs/*.md", "man/*.scd", "config/hde.conf")


def commands_in_documents():
    """What follows a program's name where that is set as code: in backquotes, bold or quotes, or opening a line."""
    return find(r'(?:[`*"]|^(?:\$ |# )?(?:sudo )?|& +)(hdectl|hded|hdeprep)((?: +[\w:.-]+)+)', documents())


def test_hde_conf_describes_exactly_the_settings_that_exist():
    page = sections("hde.conf.5")
    assert {section: terms(page[section]) for section in SETTING_SECTIONS.values()} == settings()


@pytest.mark.parametrize("program", PAGES)
def test_each_verb_has_a_section_with_exactly_its_options(program):
    described = {
        heading.split()[0]: (set(re.findall(r"--[a-z-]+", heading)), {t for t in terms(text) if t.startswith("--")})
        for heading, text in sections(PAGES[program], "##").items()
        if heading[0].islower()
    }
    assert described == {verb: (options(program, verb) - COMMON_OPTIONS,) * 2 for verb in verbs(program)}


@pytest.mark.parametrize("page", ["hdectl.1", "hded.8", "hdeprep.1"])
def test_each_page_has_the_options_of_its_program(page):
    assert terms(sections(page)["OPTIONS"]) - {"-h"} == options(page.split(".")[0])


def test_hdectl_describes_every_key_of_the_status():
    keys = set(find(r'\bput\w*\(\w+, "(\w+)"', read("daemon/status/json.c")))
    assert keys - set(find(r"\*(\w+)\*", sections("hdectl.1")["STATUS AS JSON"])) == set()


def test_hde_messages_has_every_code():
    assert set(find(CODE, (BUILD / "man/hde-messages.7").read_text())) == codes()


def test_every_page_is_built():
    assert {path.stem for path in ROOT.glob("man/*.scd")} <= {path.name for path in (BUILD / "man").iterdir()}


def test_documents_name_no_code_that_does_not_exist():
    assert set(find(CODE, documents())) - codes() == set()


def test_documents_and_messages_name_no_verb_that_does_not_exist():
    known = {program: verbs(program) for program in PAGES}
    named = {(program, words.split()[0]) for program, words in commands_in_documents() if program in known}
    named |= set(find(r"\b(hdectl) ([a-z]+)", read("daemon/base/message-table*.h")))
    unknown = {(program, verb) for program, verb in named if verb[0].islower() and verb not in known[program]}
    assert unknown == set()


def test_documents_name_no_option_that_does_not_exist():
    named = {
        (program, *words.split()[: program in PAGES], option)
        for program, words in commands_in_documents()
        for option in re.findall(r"--[a-z-]+", words)
    }
    assert {command for command in named if command[-1] not in options(*command[:-1])} == set()


def test_architecture_names_only_files_and_functions_that_exist():
    page = read("docs/architecture.md")
    files = set(find(r"`(\w+/[\w/]+\.(?:[ch]|py))`", page))
    assert {name for name in files if not (ROOT / name).exists() and not (ROOT / "daemon" / name).exists()} == set()
    words = set(re.findall(r"\w+", read("daemon/**/*.[ch]", "tests/harness/*.py")))
    assert set(find(r"`(\w+)\(\)`", page)) - words == set()
