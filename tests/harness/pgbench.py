"""Load from pgbench."""

import math
from pathlib import Path

from .postgres import Database, program
from .process import Process, run

ACCOUNTS_PER_BRANCH = 100_000
SCRIPT = Path(__file__).resolve().with_name("transfer.sql")


def pgbench_init(database: Database, scale: float = 1, padding: int = 0) -> None:
    """Makes pgbench's tables, fit to be replicated whole. Unlike pgbench's own SCALE, this one may be below 1.

    A transaction takes about 190 bytes of a ring. PADDING adds that many, so that fewer transactions fill the ring.
    """

    def run_steps(steps: str) -> None:
        options = ["--initialize", f"--init-steps={steps}", "--quiet"]
        run([program("pgbench"), *options], env=database.client_environment, timeout=3600)

    branches, accounts = math.ceil(scale), math.ceil(scale * ACCOUNTS_PER_BRANCH)
    run_steps("dt")
    database.sql(
        f"""INSERT INTO pgbench_branches SELECT n, 0 FROM generate_series(1, {branches}) n;
            INSERT INTO pgbench_tellers SELECT n, (n - 1) / 10 + 1, 0 FROM generate_series(1, 10 * {branches}) n;
            INSERT INTO pgbench_accounts
            SELECT n, (n - 1) / {ACCOUNTS_PER_BRANCH} + 1, 0, '' FROM generate_series(1, {accounts}) n"""
    )
    if padding:
        database.sql(f"ALTER TABLE pgbench_history ALTER filler TYPE text, ALTER filler SET DEFAULT '{'x' * padding}'")
    run_steps("vp")
    database.sql("ALTER TABLE pgbench_history REPLICA IDENTITY FULL")


class Pgbench(Process):
    """Runs TRANSACTIONS in the background, at most RATE a second; without a number, until it is killed."""

    def __init__(
        self, database: Database, transactions: int = 0, *, clients: int = 2, rate: int = 0, seed: int = 0
    ) -> None:
        options = ["--no-vacuum", "--protocol=prepared", f"--client={clients}", f"--file={SCRIPT}"]
        for table, key in ("branches", "bid"), ("accounts", "aid"):
            options.append(f"--define={table}={database.value(f'SELECT max({key}) FROM pgbench_{table}')}")
        options.append(f"--transactions={max(transactions // clients, 1)}" if transactions else "--time=86400")
        if rate:
            options.append(f"--rate={rate}")
        if seed:
            options.append(f"--random-seed={seed}")
        super().__init__([program("pgbench"), *options], env=database.client_environment)

    def __enter__(self) -> "Pgbench":
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()
