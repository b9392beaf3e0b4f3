/* Finds the open transactions that have written to a table, by reading pg_locks. Asking for a lock that conflicts with
 * theirs would be simpler, but every later write of the application would queue behind that request.
 *
 * A busy table always has some writer. So the first check of a table notes the newest transaction id among its writers,
 * called the horizon, and later checks ignore newer transactions. */

#include "source/postgresql/driver.h"

typedef struct Horizon {
        bool has_writers;
        uint32_t xid;
} Horizon;

enum {
        WRITER_TABLE,
        WRITER_LABEL,
        WRITER_XID,
        WRITER_PID
};

/* The newest transaction comes first. One without an id has written nothing yet. Of a transaction's ids, the oldest is
 * its own, and the others are those of its subtransactions. A prepared transaction has no process. */
static const char writers_query[] =
        "WITH locks AS MATERIALIZED (SELECT *, coalesce(pg_partition_root(relation)::oid, relation) AS root"
        " FROM pg_locks WHERE granted AND (locktype = 'transactionid' AND mode = 'ExclusiveLock'"
        "  OR locktype = 'relation' AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock')"
        "  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())))"
        " SELECT * FROM (SELECT DISTINCT ON (t.root, virtualtransaction) t.root, t.root::regclass, x.transactionid, t.pid"
        "  FROM locks t JOIN locks x USING (virtualtransaction)"
        "  WHERE t.root = ANY ($1::oid[]) AND x.transactionid IS NOT NULL"
        "  ORDER BY t.root, virtualtransaction, age(x.transactionid) DESC) w ORDER BY age(transactionid)";

void pg_forget_writers(PgSource *p) {
        FOREACH_ARRAY(entry, p->writer_horizons.entries, p->writer_horizons.n_entries)
                free(entry->value);
        map_done(&p->writer_horizons);
}

/* The table gets INITIAL as its horizon, unless it has one. */
static const Horizon *find_horizon(PgSource *p, uint64_t table, Horizon initial) {
        Horizon *horizon = map_get(&p->writer_horizons, table);

        if (!horizon) {
                horizon = xnew0(Horizon, 1);
                *horizon = initial;
                map_put(&p->writer_horizons, table, horizon);
        }
        return horizon;
}

static int report_writer(const Source *s, const PGresult *writers, int row, Error *error) {
        const char *pid = pg_get_text(writers, row, WRITER_PID);

        error_fill(error, -EBUSY, MSG_SOURCE_UNREACHABLE,
                   "%s %s at source %s was writing to %s when that table was published, and is still open.",
                   pid ? "The transaction of process" : "Prepared transaction",
                   pid ? pid : PQgetvalue(writers, row, WRITER_XID), s->server->name,
                   PQgetvalue(writers, row, WRITER_LABEL));
        error_hint(error, "The table can be replicated once that transaction has ended.");
        return -EBUSY;
}

int pg_check_writers(Source *s, const uint64_t *ids, size_t n_ids, Error *error) {
        _cleanup_(PQclearp) PGresult *writers = NULL;
        _cleanup_(buffer_done) Buffer array = {};
        PgSource *p = pg_source(s);
        int r, oldest = -1;

        buffer_putc(&array, '{');
        for (size_t i = 0; i < n_ids; i++)
                buffer_printf(&array, "%s%" PRIu64, i > 0 ? "," : "", ids[i]);
        buffer_putc(&array, '}');

        r = pg_query_with(p->control, writers_query, (const char *[]){buffer_string(&array), NULL},
                          "look for open transactions", &writers, error);
        if (r < 0)
                return r;

        for (int row = 0; row < PQntuples(writers); row++) {
                uint32_t xid = (uint32_t) pg_get_u64(writers, row, WRITER_XID);
                const Horizon *horizon = find_horizon(p, pg_get_u64(writers, row, WRITER_TABLE), (Horizon){true, xid});

                /* Transaction ids wrap around. */
                if (horizon->has_writers && (int32_t) (xid - horizon->xid) <= 0)
                        oldest = row;
        }
        if (oldest < 0) {
                pg_forget_writers(p);
                return 0;
        }

        FOREACH_ARRAY(id, ids, n_ids)
                (void) find_horizon(p, *id, (Horizon){});
        return report_writer(s, writers, oldest, error);
}
