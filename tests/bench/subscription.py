"""A built-in subscription with default settings, which runs only when told to."""

from harness import Database, wait_for


class Subscription:
    """For the length of a `with`. The source keeps its changes from the start of that."""

    def __init__(self, source: Database, destination: Database) -> None:
        self.source = source
        self.destination = destination

    def __enter__(self) -> "Subscription":
        self.source.sql("CREATE PUBLICATION bench FOR ALL TABLES")
        self.destination.sql(
            "CREATE SUBSCRIPTION bench CONNECTION %s PUBLICATION bench WITH (enabled = false, copy_data = false)",
            [self.source.url],
        )
        return self

    def __exit__(self, *exception: object) -> None:
        self.destination.sql("DROP SUBSCRIPTION bench")

    def start(self) -> None:
        self.destination.sql("ALTER SUBSCRIPTION bench ENABLE")

    def stop(self) -> None:
        self.destination.sql("ALTER SUBSCRIPTION bench DISABLE")
        active = "SELECT active FROM pg_replication_slots WHERE slot_name = 'bench'"
        wait_for(lambda: not self.source.value(active), "the subscription to stop")
