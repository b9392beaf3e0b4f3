"""hdectl init --from --to."""

import re
import stat
from urllib.parse import quote

import pytest

from harness import SqliteFile, assert_equal
from harness.hde import ROOT

PASSWORD = 'Zq9@x/"y\\ %z'


@pytest.fixture
def newcomer(bare_hde, monkeypatch):
    """An installation whose configuration the harness leaves alone."""
    monkeypatch.setattr(bare_hde, "write_config", lambda: None)
    return bare_hde


def files_with(folder, text):
    """Each with its mode."""
    paths = [path for path in folder.iterdir() if path.is_file() and text in path.read_text()]
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in paths}


def test_two_urls_are_all_that_it_takes_and_their_passwords_stay_private(newcomer, shop, replica):
    sample = (ROOT / "config/hde.conf").read_text()
    newcomer.config.write_text(sample)
    reader, writer = (database.cluster.create_role(PASSWORD, "SUPERUSER") for database in (shop, replica))
    source = shop.url_as(reader, PASSWORD)

    failed = newcomer.ctl("init", "--from", source, "--to", replica.url_as(writer, "Zq9-wrong"), expect=None)
    failed.only_error("-E", "Cannot log in at destination replica")
    failed.message("HDE06061-I", "the same command again")
    assert failed.status != 0 and shop.slots() == []

    destination = replica.url_as(writer).replace("?", f"?password={quote(PASSWORD, safe='')}&")
    newcomer.ctl("init", "--from", source, "--to", destination)
    shop.sql("ALTER TABLE item ADD price int DEFAULT 3")
    newcomer.drain(shop.name)
    newcomer.drain(f"{shop.name}:replica")
    assert_equal(shop, replica)

    assert files_with(newcomer.folder, "Zq9") == {f"{shop.name}.pw": 0o600, "replica.pw": 0o600}
    assert files_with(newcomer.folder, f'"{replica.url_as(writer)}"') == {"hde.conf": 0o644}
    assert newcomer.config.read_text().endswith(sample)
    assert not any("Zq9" in process.output for process in newcomer.processes)

    before = newcomer.config.read_text()
    newcomer.ctl("init", "--from", shop.url, "--to", "sqlite:other.db", expect=1).only_error("HDE06060-E", "Edit that")
    assert newcomer.config.read_text() == before
    newcomer.ctl("queue", shop.name)
    newcomer.ctl("drop", "--yes", shop.name)

    result = newcomer.ctl("init", "--from", shop.url, "--to", 'sqlite:a "b" \\c.db')
    newcomer.drain(f"{shop.name}:replica")
    assert str(newcomer.state / 'a "b" \\c.db') in result.stdout
    assert_equal(shop, SqliteFile(newcomer.state / 'a "b" \\c.db'))
    assert files_with(newcomer.folder, "Zq9") == {}


def test_what_is_refused_changes_nothing_and_shows_no_password(newcomer):
    absent = f"host={newcomer.folder}"
    good = f"postgresql://hde:Zq9@/shop?{absent}"
    for arguments, words in [
        (["--from", good], "go together"),
        (["--from", good, "--to", "sqlite:a", "--to", good], "given twice"),
        (["--from", f"{absent} password=Zq9", "--to", "sqlite:a"], "--from takes a URL"),
        (["--from", good, "--to", 'sqlite:a\n"; Zq9'], "--to takes a URL"),
        (["--from", f"postgresql://hde:Zq9@Zq9@/shop?{absent}&nonsense=1", "--to", "sqlite:a"], "--from: the url"),
        (["--from", good, "--to", "nonsense://hde:Zq9@/shop"], "--to"),
        (["--from", "sqlite:Zq9", "--to", good], "--from"),
        ([f"--form={good}"], "Unknown option --form..."),
        (["--from", good, good], "too many: postgresql..."),
    ]:
        result = newcomer.ctl("init", *arguments, expect=None)
        result.only_error("-E", words)
        assert "Zq9" not in result.output and not newcomer.config.exists()

    newcomer.prep("--from", good, expect=2).only_error("-E", "goes with --sql")
    assert "Zq9" not in newcomer.prep("--sql", "--from", good, expect=69).output and not newcomer.config.exists()

    newcomer.config.symlink_to("elsewhere.conf")
    newcomer.ctl("init", "--from", good, "--to", "sqlite:a", expect=1).only_error("HDE00005-E", "a symbolic link")
    assert newcomer.config.is_symlink()
    newcomer.config.unlink()

    (newcomer.folder / "shop.pw").write_text("mine")
    newcomer.ctl("init", "--from", good, "--to", "sqlite:a", expect=1).only_error("HDE06060-E", "shop.pw")
    assert files_with(newcomer.folder, "").keys() == files_with(newcomer.folder, "mine").keys() == {"shop.pw"}

    # A secret that has no file of its own makes the configuration private. A database's name may be no server's.
    newcomer.ctl("init", "--from", f"postgresql:///1st?{absent}&sslpassword=Zq9", "--to", "sqlite:a", expect=69)
    assert files_with(newcomer.folder, "Zq9") == files_with(newcomer.folder, 'name = "source"') == {"hde.conf": 0o600}

    edited = newcomer.config.read_text() + 'hdeid = "01";\n'
    newcomer.config.write_text(edited)
    newcomer.ctl("init", "--from", good, "--to", "sqlite:a", expect=1).only_error("HDE06060-E", "hde.conf")
    assert newcomer.config.read_text() == edited


def test_the_way_out_of_a_destination_that_holds_rows_works(newcomer, shop, replica):
    replica.sql("CREATE TABLE item (id int PRIMARY KEY, name text); INSERT INTO item VALUES (9, 'old')")
    refusal = newcomer.ctl("init", "--from", shop.url, "--to", replica.url, expect=65).message("HDE03005-E")
    target = re.search(r"run: hdectl init && hdectl resync (\S+)\. ", refusal)[1]
    newcomer.ctl("init")
    newcomer.ctl("resync", "--yes", target)
    newcomer.drain(target)
    assert_equal(shop, replica)
