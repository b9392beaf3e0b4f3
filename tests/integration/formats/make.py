"""Writes two installations as a build leaves them, with changes that are not sent yet. VERSION.tar.xz has rows in its
ring, and VERSION-migrated.tar.xz has schema changes too.

    HDE_BUILD=FOLDER PYTHONPATH=tests python3 tests/integration/formats/make.py VERSION

Run it once for each new format version, and never again for one that has been released.
"""

import sys
import tarfile
from pathlib import Path

from harness import Cluster, Hde, scratch_folder

BEFORE = r"""
    CREATE TYPE mood AS ENUM ('glad', 'sad');
    CREATE TABLE item (id int PRIMARY KEY, name text, price numeric(6, 2), mood mood, photo bytea, seen timestamptz);
    CREATE TABLE scrap (id int PRIMARY KEY);
    INSERT INTO item (id, name) VALUES (1, 'apple'), (2, 'bread'), (3, 'cheese');
    INSERT INTO scrap VALUES (1)"""

# The third is larger than a queue file, so it lies in an overflow file, in pieces.
UNSENT = [
    r"INSERT INTO item VALUES (4, 'café', 1.50, 'glad', '\x00ff', '2026-02-03 04:05:06+00')",
    "UPDATE item SET id = 20, name = 'rye' WHERE id = 2; DELETE FROM item WHERE id = 1; TRUNCATE scrap",
    "INSERT INTO item (id, name) VALUES (5, repeat('x', 1100000))",
    "UPDATE item SET mood = 'sad' WHERE id = 5",
]

# The last rewrites its table, and the row that it deletes has another key at the destinations.
MIGRATIONS = [
    "UPDATE item SET name = 'rye' WHERE id = 2",
    "ALTER TABLE item ADD stock int NOT NULL DEFAULT 7",
    "ALTER TABLE item RENAME name TO title; INSERT INTO item (id, title, stock) VALUES (4, 'dates', 1)",
    "ALTER TABLE scrap ALTER id TYPE bigint USING id + 1; DELETE FROM scrap WHERE id = 2",
]


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def make(name: str, transactions: list[str]) -> None:
    with Cluster() as cluster, scratch_folder("format") as folder, Hde(folder) as hde:
        source = cluster.create_database("shop")
        source.sql(BEFORE)
        server = hde.add_server("shop", source, qufiles=2, queuesize="1M")
        hde.add_sqlite("edge")
        hde.add_json_lines("audit")
        if transactions is MIGRATIONS:
            hde.settings["tables"] = [
                {"name": "public.item", "send": "edge"}, {"name": "public.scrap", "send": "audit"}
            ]
        hde.ctl("init")
        hde.drain_all()
        for statements in transactions:
            source.sql(statements)
            if "ALTER" in statements:
                hde.prep()
        hde.drain("shop")

        server["url"] = "postgresql:///shop?host=/nonexistent"
        hde.write_config()
        with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz"), "w:xz") as archive:
            for path in [hde.config, *sorted(set(hde.state.iterdir()) - {hde.state / "log"})]:
                archive.add(path, path.relative_to(folder), filter=anonymous)


if __name__ == "__main__":
    make(sys.argv[1], UNSENT)
    make(f"{sys.argv[1]}-migrated", MIGRATIONS)
