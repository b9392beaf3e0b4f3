"""A built-in subscription with default settings, which runs only when told to."""

from harness import Database, wait_for


class Subscription:
    """For the length of a `with`. The source keeps its changes from the start of that.

    URL is another way to the source. With COPY, it begins with the rows that are there.
    """

    def __init__(self, source: Database, destination: Database, *, url: str = "", copy: bool = False) -> None:
        self.source = source
        self.destination = destination
        self.name = f"for_{destination.name}"
        self._options = [url or source.url, copy]

    def __enter__(self) -> "Subscription":
        self.source.sql(f"CREATE PUBLICATION {self.name} FOR ALL TABLES")
        self.destination.sql(
            f"""CREATE SUBSCRIPTION {self.name} CONNECTION %s PUBLICATION {self.name}
                WITH (enabled = false, copy_data = %s)""",
            self._options,
        )
        return self

    def __exit__(self, *exception: object) -> None:
        self.destination.sql(f"DROP SUBSCRIPTION {self.name}")

    def start(self) -> None:
        self.destination.sql(f"ALTER SUBSCRIPTION {self.name} ENABLE")

    def stop(self) -> None:
        self.destination.sql(f"ALTER SUBSCRIPTION {self.name} DISABLE")
        active = "SELECT active FROM pg_replication_slots WHERE slot_name = %s"
        wait_for(lambda: not self.source.value(active, [self.name]), "the subscription to stop")
