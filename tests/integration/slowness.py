"""A destination that is slow."""

from harness import Database


def slow_down(replica: Database, seconds: float) -> None:
    """Each transaction that inserts into `item` takes that much longer."""
    replica.sql(
        f"""CREATE FUNCTION crawl() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                IF current_setting('crawl.done', true) IS DISTINCT FROM 'yes' THEN
                    PERFORM set_config('crawl.done', 'yes', true), pg_sleep({seconds});
                END IF;
                RETURN NULL;
            END $$;
            CREATE TRIGGER crawl AFTER INSERT ON item EXECUTE FUNCTION crawl();
            ALTER TABLE item ENABLE ALWAYS TRIGGER crawl"""
    )
