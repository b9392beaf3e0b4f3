"""Writes 1-destinations.tar.xz: an installation of release 0.1.0 with a PostgreSQL and a Kafka destination, and changes
that are not sent yet. replica.sql in it is a dump of the PostgreSQL destination.

    HDE_BUILD=BUILD_OF_0.1.0 PYTHONPATH=tests python3 tests/integration/formats/make_destinations.py
"""

import tarfile
from pathlib import Path

from harness import Cluster, Hde, scratch_folder
from harness.kafka import Kafka
from harness.postgres import program
from harness.process import run
from make import anonymous

BEFORE = """
    CREATE TABLE item (id int PRIMARY KEY, name text, note text, twice int GENERATED ALWAYS AS (id * 2) STORED);
    CREATE TABLE scrap (id int PRIMARY KEY);
    INSERT INTO item VALUES (1, 'apple', 'ripe'), (2, 'bread', NULL);
    INSERT INTO scrap VALUES (1)"""
SENT = "ALTER TABLE item DROP note; INSERT INTO item VALUES (3, 'cheese')"
UNSENT = "UPDATE item SET name = 'rye' WHERE id = 2; INSERT INTO item VALUES (4, 'dates'); DELETE FROM scrap"


def main() -> None:
    with Cluster() as cluster, scratch_folder("format") as folder, Hde(folder) as hde, Kafka(hde, mock=True) as kafka:
        source, replica = cluster.create_database("shop"), cluster.create_database("replica")
        source.sql(BEFORE)
        hde.settings["schemachange"] = "follow"
        hde.add_server("shop", source, qufiles=2, queuesize="1M")
        hde.add_destination("replica", replica.url)
        kafka.add_to(hde, "events")
        hde.ctl("init")
        hde.drain_all()
        source.sql(SENT)
        hde.drain_all()
        source.sql(UNSENT)
        hde.drain("shop")

        dump = run([program("pg_dump"), "--inserts", "--no-owner", "--no-privileges", replica.url]).stdout
        statements = [line for line in dump.splitlines() if line and not line.startswith(("--", "\\"))]
        (folder / "replica.sql").write_text("\n".join(statements) + "\n")

        hde.entry("shop")["url"] = "postgresql:///shop?host=/nonexistent"
        hde.entry("replica")["url"] = "REPLICA_URL"
        hde.entry("events")["url"] = "KAFKA_URL"
        hde.write_config()
        with tarfile.open(Path(__file__).with_name("1-destinations.tar.xz"), "w:xz") as archive:
            for path in [hde.config, folder / "replica.sql", *sorted(set(hde.state.iterdir()) - {hde.state / "log"})]:
                archive.add(path, path.relative_to(folder), filter=anonymous)


if __name__ == "__main__":
    main()
