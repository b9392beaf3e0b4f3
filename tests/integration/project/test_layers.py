"""The folders of daemon/ are layers."""

import re
from collections import Counter, defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

DAEMON = Path(__file__).resolve().parents[3] / "daemon"
LAYERS = """base log change config state ring db wire source sink server schema capture apply compare mirror send
wait pool verify admin receive status bus roles commands""".split()
STRANGERS = [{"state", "ring"}, {"source"}, {"sink"}]
FILES_MAX = 20


def includes():
    """Each #include of one of our own headers: the file's path, its folder, and the header's folder."""
    found = [
        (f"{path.relative_to(DAEMON)} includes {header}", path.relative_to(DAEMON).parts[0], header.split("/")[0])
        for path in sorted(DAEMON.rglob("*.[ch]"))
        for header in re.findall(r'^#\s*include "([^"]+)"', path.read_text(), re.MULTILINE)
    ]
    assert found
    return found


def test_every_folder_is_a_layer():
    assert {path.name for path in DAEMON.iterdir() if path.is_dir()} <= set(LAYERS)


def test_a_folder_includes_only_from_itself_and_from_lower_layers():
    assert [line for line, own, other in includes() if other not in LAYERS[: LAYERS.index(own) + 1]] == []


def test_the_ring_the_sources_and_the_sinks_know_nothing_of_each_other():
    group = {folder: number for number, folders in enumerate(STRANGERS) for folder in folders}
    assert [line for line, own, other in includes() if {own, other} <= set(group) and group[own] != group[other]] == []


def test_no_folder_is_too_large_to_take_in():
    counts = Counter(path.parent.relative_to(DAEMON) for path in DAEMON.rglob("*.c"))
    assert {folder: n for folder, n in counts.items() if n > FILES_MAX} == {}


def test_the_senders_layers_call_one_way():
    order = ["send/session", "send/copy", "send/stream", "send/jobs", "send"]
    uses = defaultdict(set)
    for path in (DAEMON / "send").rglob("*.[ch]"):
        module = str(path.relative_to(DAEMON).with_suffix(""))
        uses[module] |= set(re.findall(r'^#include "(send/[^"]+)\.h"', path.read_text(), re.MULTILINE)) - {module}

    def layer(module):
        return order.index(module.rpartition("/")[0])

    assert [(module, other) for module in uses for other in uses[module] if layer(other) > layer(module)] == []
    TopologicalSorter(uses).prepare()  # raises if files include each other in a circle
