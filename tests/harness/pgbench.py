"""Load from pgbench."""

from .postgres import Database, program
from .process import Process, run


def pgbench_init(database: Database, scale: int = 1) -> None:
    """Makes pgbench's tables, fit to be replicated whole."""
    options = ["--initialize", "--init-steps=dtGvp", "--quiet", f"--scale={scale}"]
    run([program("pgbench"), *options], env=database.client_environment, timeout=3600)
    database.sql("ALTER TABLE pgbench_history REPLICA IDENTITY FULL")


class Pgbench(Process):
    """Runs TRANSACTIONS in the background, at most RATE a second; without a number, until it is killed."""

    def __init__(
        self, database: Database, transactions: int = 0, *, clients: int = 2, rate: int = 0, seed: int = 0
    ) -> None:
        options = ["--no-vacuum", "--protocol=prepared", f"--client={clients}"]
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
