"""A few seeds' histories side by side in one database, and one installation that replicates them."""

import contextlib
import random
import re
import sqlite3
from collections import Counter
from typing import Any, Callable

import psycopg2

from harness import Database, Hde, Worker, assert_equal
from harness.compare import Destination

from .copies import count_ranged_tables
from .history import History
from .rich_history import RichHistory

MODES = ("live", "backlog", "stop", "switching", "ranges")
ROUNDS = 3
STEPS = 14
RANGED_ROWS = 600

Step = Callable[[], None]


def fall_behind(hde: Hde, workers: dict[str, Worker], histories: list[History], chance: random.Random) -> None:
    """The extractor reads a backlog in calls and goes over to the stream, while changes come and it is killed."""
    restarts = sorted(chance.sample(range(1, len(histories)), 2))
    workers["shop"].kill()
    for number, history in enumerate(histories):
        if number in restarts:
            workers["shop"].kill()
            workers["shop"] = hde.start("shop")
        history.run(STEPS, long_log=number in (0, restarts[0] - 1, restarts[0]))
    sender = chance.choice(hde.pairs)
    workers[sender].kill()
    workers[sender] = hde.start(sender)
    hde.wait()


def copy_in_ranges(hde: Hde, histories: list[History], compare: Step, add_views: Step) -> None:
    """The histories go on during the first copies, and then during resyncs. Each round ends in a comparison, since the
    next resync would hide a loss."""
    chance = random.Random(histories[0].schema)
    for destination in hde.settings["destinations"]:
        destination["copyrange"] = "8K"
    for history in histories:
        history.enlarge(RANGED_ROWS)
    hde.ctl("init")
    workers = hde.start_all()

    for number in range(ROUNDS):
        for history in histories:
            for pair in hde.pairs if number > 0 else []:
                hde.ctl("resync", "--yes", pair, *history.tables)
            # hde alters a table that it has not created only after it has begun to copy it.
            history.run(STEPS, may_alter=number > 0 or not history.is_made_by_hand)
            if chance.random() < 0.3:
                target = chance.choice(list(workers))
                assert workers[target].running, workers[target]
                workers[target].kill()
                workers[target] = hde.start(target)
        hde.wait()
        compare()
        add_views()
        for history in histories:
            history.enlarge(RANGED_ROWS)
    for worker in workers.values():
        worker.stop()


def replicate(hde: Hde, histories: list[History], mode: str, add_views: Step) -> None:
    chance = random.Random(histories[0].schema)
    hde.ctl("init")
    hde.drain_all()
    add_views()
    workers = hde.start_all() if mode in ("live", "switching") else {}

    for _ in range(ROUNDS):
        if mode == "switching":
            fall_behind(hde, workers, histories, chance)
            continue
        for history in histories:
            history.run(STEPS)
        if mode == "live":
            target = chance.choice(list(workers))
            assert workers[target].running, workers[target]
            workers[target].kill()
            workers[target] = hde.start(target)
            continue
        if mode == "stop":
            hde.prep()
        hde.drain_all()

    if workers:
        hde.wait()
    for worker in workers.values():
        worker.stop()


def trial(hde: Hde, source: Database, merged: Database, unmerged: Database, seeds: range, mode: str) -> Counter[str]:
    """MODE says whether hde runs meanwhile and is killed now and then, or gets backlogs. Returns what was done."""
    tally: Counter[str] = Counter()

    hde.settings["schemachange"] = "stop" if mode == "stop" else "follow"
    hde.settings["tables"] = [f"seed_{seed}.*" for seed in seeds]
    hde.add_server("shop", source, qufiles=4, queuesize="1M" if mode == "live" else "16M")
    hde.add_destination("merged", merged.url)
    hde.add_destination("unmerged", unmerged.url, merge=False)
    tables: list[Destination] = [merged, unmerged, hde.add_sqlite("edge")]
    lines = hde.add_json_lines("audit")

    with contextlib.ExitStack() as stack:
        sessions: list[Any] = [stack.enter_context(source.session()) for _ in range(3)]
        for cursor in sessions:
            cursor.execute("SET lock_timeout = '2ms'; SET synchronous_commit = off")
        destinations = [stack.enter_context(database.session()) for database in (merged, unmerged)]
        histories = [(RichHistory if seed % 4 == 3 else History)(seed, sessions, tally) for seed in seeds]
        rich = [history for history in histories if isinstance(history, RichHistory)]
        for history in histories:
            history.create(also=destinations)

        def compare() -> None:
            for history in histories:
                try:
                    # A consumer of the lines would have to follow the DDL itself.
                    assert_equal(source, *tables, *([] if history.has_ddl else [lines]), tables=list(history.tables))
                    if isinstance(history, RichHistory):
                        history.compare_meanings(source, merged)
                        history.compare_meanings(source, unmerged)
                except (psycopg2.Error, sqlite3.Error) as error:
                    raise AssertionError(f"Cannot compare {history.schema}: {error}") from None
                tally["tables"] += len(history.tables)

        def add_views() -> None:
            for history in rich:
                history.add_views([merged, unmerged])

        try:
            if mode == "ranges":
                copy_in_ranges(hde, histories, compare, add_views)
            else:
                replicate(hde, histories, mode, add_views)
                compare()
        except Exception as error:
            told = "\n".join(line for process in hde.processes for line in process.messages("-E")) + f"\n{error}"
            named = re.findall(r"seed_\d+", told)
            statements = [sql for history in histories if history.schema in named[:1] for sql in history.log]
            raise AssertionError(f"In mode {mode}:\n{told}\n" + ";\n".join(statements)) from None

    trace = hde.ctl("trace").stdout
    tally["calls"] = len(re.findall(r" call .* of log", trace))
    tally["copied again"] = sum(len(process.messages("HDE03019-I")) for process in hde.processes)
    ranged = count_ranged_tables(trace)
    assert ranged or mode != "ranges", "No table was copied in ranges."
    tally.update(ranged)
    return tally
