"""The links in the documentation work where `meson install` and the Debian package put it."""

import os
import re
from pathlib import Path

from harness.hde import ROOT
from harness.process import run

BUILD = Path(os.environ.get("HDE_BUILD", ROOT / "build"))


def test_every_link_in_the_installed_pages_leads_to_an_installed_file(tmp_path):
    run(["meson", "install", "-C", BUILD, "--no-rebuild", "--tags=doc", f"--destdir={tmp_path}"])
    (folder,) = tmp_path.glob("**/share/doc/hde")
    pages = list(folder.rglob("*.md"))
    assert {page.name for page in pages} >= {"README.md", *(page.name for page in ROOT.glob("docs/*.md"))}

    targets = {
        (page.parent / path).resolve()
        for page in pages
        for path in re.findall(r"\]\((?!https://)([^)#]+)", page.read_text())
    }
    assert {target for target in targets if not target.is_file()} == set()

    # The package is made from the same installation. It compresses, and so renames, all but examples and these.
    (compress,) = re.findall(r"^\tdh_compress .*", (ROOT / "debian/rules").read_text(), re.MULTILINE)
    kept = re.findall(r"--exclude=(\S+)", compress)
    assert {target for target in targets if target.suffix not in kept and target.parent.name != "examples"} == set()
