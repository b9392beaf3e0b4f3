"""What the pages point to exists: other pages, their headings, files and functions."""

import functools
import re

from harness.hde import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("tests/**/README.md"))]
FOLDERS = "catalog config daemon dbus debian docs man scripts tests units".split()


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each file and anchor in this tree that PAGE links to."""
    found = re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


@functools.cache
def tree():
    return [path for folder in FOLDERS for path in (ROOT / folder).rglob("*") if "__pycache__" not in path.parts]


def files_named(name):
    """A page may give only the end of a path."""
    return [path for path in [*tree(), *ROOT.iterdir()] if path.match(name.rstrip("/"))]


def test_every_link_leads_to_a_file_and_a_heading():
    found = [(page.name, path, anchor) for page in PAGES for path, anchor in links(page)]
    assert [link for link in found if not link[1].exists()] == []
    assert [(name, path, anchor) for name, path, anchor in found if anchor and anchor not in anchors(path)] == []


def test_the_readme_lists_every_page():
    assert {*ROOT.glob("docs/*.md"), *ROOT.glob("man/*.scd")} - {path for path, _ in links(PAGES[0])} == set()


def test_every_source_file_and_folder_that_is_named_exists():
    named = {name for page in PAGES for name in re.findall(r"`(\w[\w/.-]*(?:\.(?:[ch]|py|build|txt)|/))`", prose(page))}
    named |= {name for page in ROOT.glob("man/*.scd") for name in re.findall(r"_(docs/[\w.-]+)_", page.read_text())}
    assert len(named) > 50
    assert {name for name in named if not name.startswith("build") and not files_named(name)} == set()


def test_the_functions_on_a_rows_way_are_where_the_architecture_says():
    text = prose(ROOT / "docs/architecture.md")
    placed = re.findall(r"`(\w+)(?:\(\)|\[\])`(?: \| |\s+in\s+)`([\w/]+\.\w+)`", text)
    assert len(placed) > 15

    def defines(name, file):
        return any(re.search(rf"^\w.*\b{name}[(\[]", path.read_text(), re.MULTILINE) for path in files_named(file))

    assert [place for place in placed if not defines(*place)] == []

    source = "".join(path.read_text() for path in tree() if path.suffix in (".c", ".h", ".py"))
    assert set(re.findall(r"`(\w+)\(\)`", text)) - set(re.findall(r"\w+", source)) == set()
