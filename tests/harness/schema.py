"""Compares the schemas of two databases, with pg_dump as the oracle."""

import difflib

from .postgres import Database
from .process import run


def dump_schema(database: Database, by: Database) -> list[str]:
    """BY has the newer release, whose pg_dump reads both. hde's own objects are left out."""
    options = ["--schema-only", "--no-owner", "--no-privileges", "--no-publications", "--exclude-schema=hde"]
    dump = run([by.cluster.programs / "pg_dump", *options], env=database.client_environment).stdout
    blocks = [block for block in dump.split("\n--\n-- Name: ") if not block.startswith(("hde_", "EVENT TRIGGER hde_"))]
    lines = "\n--\n-- Name: ".join(blocks).splitlines()
    return [line for line in lines if line and not line.startswith(("--", "\\restrict", "\\unrestrict"))]


def assert_same_schema(source: Database, destination: Database) -> None:
    expected, found = dump_schema(source, destination), dump_schema(destination, destination)
    if expected != found:
        difference = "\n".join(difflib.unified_diff(expected, found, "source", "destination", lineterm="", n=2))
        raise AssertionError(f"The schemas differ:\n{difference}")
