#include "db/postgresql/sequence.h"
#include "sink/postgresql/driver.h"

#define FIELDS "SELECT q.oid, q.oid::regclass FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
#define NAMED " WHERE nspname = $1::text AND c.relname = $2::text"

static const char by_name_sql[] = FIELDS " JOIN pg_class q ON q.oid = c.oid AND q.relkind = 'S'" NAMED;
static const char by_column_sql[] = FIELDS " JOIN " PG_SEQUENCE_USES " ON relation = c.oid"
                                           " JOIN pg_attribute a ON attrelid = c.oid AND a.attnum = uses.attnum"
                                           " JOIN pg_class q ON q.oid = sequence" NAMED " AND attname = $3::text";

/* The columns that hold the numbers of the sequence $1. A partition's rows are read through its table. */
static const char columns_sql[] =
        "SELECT DISTINCT c.oid::regclass, quote_ident(attname), quote_ident(current_user),"
        " has_column_privilege(c.oid, attname::text, 'SELECT') FROM " PG_SEQUENCE_USES
        " JOIN pg_attribute a ON attrelid = relation AND a.attnum = uses.attnum JOIN pg_type y ON y.oid = atttypid"
        " JOIN pg_class c ON c.oid = coalesce(pg_partition_root(relation)::oid, relation)"
        " WHERE sequence = $1::oid AND plain AND typcategory = 'N' AND relkind IN ('r', 'p')";

enum {
        COLUMN_TABLE,
        COLUMN_NAME,
        COLUMN_USER,
        COLUMN_MAY_SELECT,
};

/* Finds the sequence's OID and name. Returns whether it exists. */
static int locate_sequence(PgSink *s, const SequencePlace *place, PGresult **ret, Error *error) {
        int r = pg_query_with(s->connection, place->column ? by_column_sql : by_name_sql,
                              (const char *[]){place->schema, place->name, place->column, NULL}, "look for a sequence",
                              ret, error);

        return r < 0 ? r : PQntuples(*ret) == 1;
}

static int read_column(PgSink *s, const PGresult *columns, int row, SinkSequence *found, Error *error) {
        const char *table = PQgetvalue(columns, row, COLUMN_TABLE), *column = PQgetvalue(columns, row, COLUMN_NAME);
        const char *user = PQgetvalue(columns, row, COLUMN_USER);
        _cleanup_free_ char *doing = xasprintf("read table %s", table);
        _cleanup_(PQclearp) PGresult *result = NULL;
        bool up = found->sequence.increment > 0;
        int r;

        if (!pg_get_bool(columns, row, COLUMN_MAY_SELECT)) {
                error_fill(error, -EACCES, MSG_DESTINATION_PRIVILEGE,
                           "User %s may not read table %s at %s, to see which numbers are taken.", user, table,
                           s->connection->peer);
                error_hint(error, "Run there: GRANT SELECT (%s) ON %s TO %s;", column, table, user);
                return -EACCES;
        }

        buffer_printf(pg_sink_sql(s),
                      "SELECT pg_catalog.%s(%s)::bigint FROM %s"
                      " WHERE %s OPERATOR(pg_catalog.>=) %" PRId64 " AND %s OPERATOR(pg_catalog.<=) %" PRId64,
                      up ? "max" : "min", column, table, column, found->sequence.min, column, found->sequence.max);
        r = pg_query_with_user_path(s->connection, buffer_string(&s->sql), doing, &result, error);
        if (r < 0 || PQgetisnull(result, 0, 0))
                return r;

        int64_t value = strtoll(PQgetvalue(result, 0, 0), NULL, 10);
        if (!found->has_rows || (up ? value > found->furthest_row : value < found->furthest_row))
                found->furthest_row = value;
        found->has_rows = true;
        return 0;
}

int pg_sink_find_sequence(Sink *sink, const SequencePlace *place, SinkSequence *ret, Error *error) {
        _cleanup_(PQclearp) PGresult *located = NULL, *columns = NULL;
        PgSink *s = (PgSink *) sink;
        SinkSequence found = {};
        int r;

        r = locate_sequence(s, place, &located, error);
        if (r <= 0)
                return r < 0 ? r : SEQUENCE_MISSING;

        r = pg_sequence_read(s->connection, PQgetvalue(located, 0, 0), true, &found.sequence, error);
        if (r >= 0)
                r = pg_query_with(s->connection, columns_sql, (const char *[]){PQgetvalue(located, 0, 0), NULL},
                                  "look for a sequence", &columns, error);
        for (int row = 0; r >= 0 && row < PQntuples(columns); row++)
                r = read_column(s, columns, row, &found, error);
        if (r < 0)
                return r;

        found.label = xstrdup(PQgetvalue(located, 0, 1));
        *ret = found;
        return SEQUENCE_FOUND;
}

int pg_sink_set_sequence(Sink *sink, const SequencePlace *place, int64_t value, bool used, Error *error) {
        _cleanup_free_ char *number = xasprintf("%" PRId64, value);
        _cleanup_(PQclearp) PGresult *located = NULL;
        PgSink *s = (PgSink *) sink;
        int r;

        r = locate_sequence(s, place, &located, error);
        if (r == 0)
                return error_set(error, -ENOENT, MSG_COMMAND_FAILED, "The sequence was dropped at %s just now.",
                                 s->connection->peer);
        if (r < 0)
                return r;

        return pg_query_with(s->connection, "SELECT setval($1::oid, $2::bigint, $3::boolean)",
                             (const char *[]){PQgetvalue(located, 0, 0), number, used ? "t" : "f", NULL},
                             "set a sequence", NULL, error);
}
