"""The table that most tests replicate."""

from harness import Database

ITEM = "CREATE TABLE item (id serial PRIMARY KEY, name text)"

# More than the tests' ring of three 1 MiB files holds, but less than four files.
RING_FULL_KIB = 3700


def add_item(source: Database, name: str = "another") -> None:
    source.sql("INSERT INTO item (name) VALUES (%s)", [name])


def add_bulk(source: Database, kib: int, *, transaction_kib: int = 50) -> None:
    """Rows of 1 KiB that do not compress well."""
    with source.session() as cursor:
        for _ in range(kib // transaction_kib):
            cursor.execute(
                """INSERT INTO item (name)
                   SELECT (SELECT string_agg(md5(random()::text || n || part), '') FROM generate_series(1, 32) part)
                   FROM generate_series(1, %s) n""",
                [transaction_kib],
            )


def names(database: Database) -> list[str]:
    return database.column("SELECT name FROM item ORDER BY id")


def shop_owner(source: Database, password: str, options: str = "REPLICATION") -> str:
    """A new user with just the rights that hde needs at the source."""
    user = source.cluster.create_role(password, options)
    source.sql(f"GRANT CREATE ON DATABASE {source.name} TO {user}; ALTER TABLE item OWNER TO {user}")
    return user


def replica_owner(replica: Database, password: str) -> str:
    """A new user with just the rights that hde needs at a destination."""
    user = replica.cluster.create_role(password)
    replica.sql(f"GRANT CREATE ON DATABASE {replica.name} TO {user}; GRANT CREATE ON SCHEMA public TO {user}")
    return user
