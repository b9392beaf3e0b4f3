/* Creates missing schemas and tables. */

#include "base/strv.h"
#include "sink/postgresql/ddl/types.h"
#include "sink/postgresql/driver.h"

/* PostgreSQL would truncate a longer name. */
#define NAME_BYTES_MAX 63

int pg_schema_check(PgSink *s, const char *schema, const char *what, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        bool exists;
        int r;

        r = pg_query_with(s->connection,
                          "SELECT n.oid IS NOT NULL, quote_ident($1),"
                          " coalesce(has_schema_privilege(n.oid, 'USAGE') AND has_schema_privilege(n.oid, 'CREATE'),"
                          "  has_database_privilege(current_database(), 'CREATE'))"
                          " FROM (SELECT) one LEFT JOIN pg_namespace n ON n.nspname = $1::text",
                          (const char *[]){schema, NULL}, "look for a schema", &result, error);
        if (r < 0)
                return r;

        exists = pg_get_bool(result, 0, 0);
        if (pg_get_bool(result, 0, 2))
                return exists;

        r = error_set(error, -EACCES, MSG_DESTINATION_PRIVILEGE, "User %s may not create %s at destination %s.",
                      s->user, what, s->base.spec.destination->name);
        if (exists)
                error_hint(error, "Run there: GRANT USAGE, CREATE ON SCHEMA %s TO %s;", PQgetvalue(result, 0, 1),
                           s->user);
        else
                error_hint(error,
                           "Run there: GRANT CREATE ON DATABASE %s TO %s; or: CREATE SCHEMA %s AUTHORIZATION %s;",
                           s->database, s->user, PQgetvalue(result, 0, 1), s->user);
        return r;
}

static bool is_duplicate(const PGresult *result) {
        /* 23505 comes from the catalogue's unique index, after waiting for a concurrent creator to commit. */
        return pg_result_is(result, "23505") || pg_result_is(result, "42P06") || pg_result_is(result, "42P07") ||
               pg_result_is(result, "42710");
}

/* Like pg_query(), but it tells a duplicate from other failures: it returns 0 for one, and 1 for success. */
static int try_create(PgSink *s, const char *sql, const char *doing, Error *error) {
        _cleanup_(PQclearp) PGresult *failure = NULL;
        int r;

        if (!PQsendQuery(s->connection->conn, sql))
                return pg_error(s->connection, NULL, doing, error);

        for (;;) {
                _cleanup_(PQclearp) PGresult *result = NULL;

                r = pg_next_result(s->connection, &result, error);
                if (r < 0) {
                        s->lost = true;
                        return r;
                }
                if (!result)
                        break;
                if (!failure && PQresultStatus(result) == PGRES_FATAL_ERROR)
                        failure = TAKE_PTR(result);
        }

        if (!failure)
                return 1;
        if (is_duplicate(failure))
                return 0;

        r = pg_error(s->connection, failure, doing, error);
        if (r == -EIO && error) {
                error->code = MSG_DESTINATION_TABLE;
                error_hint(error, "Create what it needs there, or create it yourself, and start the sender again.");
        }
        return r;
}

int pg_create(PgSink *s, const char *sql, const char *what, Error *error) {
        _cleanup_free_ char *wrapped = pg_user_path_wrap(s->connection, sql);
        _cleanup_free_ char *guarded = xasprintf("SAVEPOINT creating; %s; RELEASE creating", wrapped);
        _cleanup_free_ char *doing = xasprintf("create %s", what);
        int r;

        r = pg_sink_begin(s, error);
        if (r < 0)
                return r;

        r = try_create(s, guarded, doing, error);
        if (r == 0) {
                r = pg_query(s->connection, "ROLLBACK TO creating; RELEASE creating", doing, NULL, error);
                r = MIN(r, 0);
        }
        s->failed = r < 0;
        return r;
}

int pg_schema_create(PgSink *s, const char *schema, const char *what, Error *error) {
        _cleanup_(buffer_done) Buffer sql = {};
        int r;

        r = pg_schema_check(s, schema, what, error);
        if (r != 0)
                return MIN(r, 0);

        buffer_puts(&sql, "CREATE SCHEMA ");
        pg_put_name(&sql, schema);
        return pg_create(s, buffer_string(&sql), what, error);
}

static int create_in(PgSink *s, const char *schema, const char *sql, const char *what, bool read_only, Error *error) {
        int r;

        if (read_only)
                return pg_schema_check(s, schema, what, error);

        r = pg_schema_create(s, schema, what, error);
        return r < 0 ? r : pg_create(s, sql, what, error);
}

int pg_name_check(const PgSink *s, const PgTable *t, const char *name, Error *error) {
        int r;

        if (!s->utf8 || strlen(name) <= NAME_BYTES_MAX)
                return 0;

        r = sql_refuse_table(&t->sql, MSG_DESTINATION_TABLE, error,
                             "cannot be made as the source has it, as the name %s is longer than %d bytes", name,
                             NAME_BYTES_MAX);
        error_hint(error, "Choose a shorter name, or give the destination the source's encoding.");
        return r;
}

static int check_definition(PgSink *s, const PgTable *t, Error *error) {
        const Table *table = t->sql.table;
        int r;

        if (!streq(table->dialect, PG_DIALECT)) {
                r = sql_refuse_table(&t->sql, MSG_DESTINATION_TABLE, error,
                                     "does not exist, and hde cannot create it from a definition in %s's types",
                                     table->dialect);
                error_hint(error, "Create it there, and start the sender again.");
                return r;
        }

        r = pg_name_check(s, t, table->schema, error);
        if (r >= 0)
                r = pg_name_check(s, t, table->name, error);
        for (size_t i = 0; i < table->n_columns && r >= 0; i++)
                r = pg_name_check(s, t, table->columns[i].name, error);
        for (size_t i = 0; i < table->n_derived && r >= 0; i++)
                r = pg_derived_check_currency(s, t, &table->derived[i], /* creating= */ true, error);
        for (size_t i = 0; i < table->n_derived && r >= 0; i++)
                r = pg_derived_check_locale(s, t, &table->derived[i], /* creating= */ true, error);
        return r;
}

int pg_table_defer_key(PgSink *s, PgTable *t, Error *error) {
        _cleanup_(strv_freep) char **key = sql_key_names(&t->sql.base.spec);
        _cleanup_(PQclearp) PGresult *result = NULL;
        _cleanup_(buffer_done) Buffer sql = {};
        int r;

        /* Another sender may have created the table first, and has then added the key already. */
        r = pg_query_with(s->connection, "SELECT FROM pg_class WHERE oid = $1::oid AND NOT relhasindex",
                          (const char *[]){t->oid, NULL}, "look for a table", &result, error);
        if (r < 0 || !key || PQntuples(result) == 0)
                return r;

        buffer_printf(&sql, "ALTER TABLE %s ADD ", t->sql.name);
        sql_put_key(key, !sql_table_key_is_nullable(&t->sql), &sql);
        strv_add(&s->deferred_keys, buffer_string(&sql));
        t->sql.unique = !sql_table_key_is_nullable(&t->sql);
        return 0;
}

int pg_sink_add_keys(PgSink *s, Error *error) {
        _cleanup_(strv_freep) char **statements = TAKE_PTR(s->deferred_keys);
        int r = 0;

        STRV_FOREACH(sql, statements)
                if (r >= 0)
                        r = pg_sink_send_command(s, *sql, NULL, error);
        return r;
}

static int create_table(PgSink *s, const PgTable *t, const char *partition_by, bool read_only, Error *error) {
        const Table *table = t->sql.table;
        _cleanup_free_ char *what = xasprintf("table %s", table->label);
        _cleanup_(buffer_done) Buffer sql = {};
        int r;

        r = check_definition(s, t, error);
        if (r >= 0)
                r = pg_types_create(s, t, table, /* with_functions= */ true, read_only, error);
        if (r >= 0) {
                sql_put_create(&t->sql, /* with_key= */ partition_by, &sql);
                buffer_puts(&sql, partition_by ?: "");
                r = create_in(s, table->schema, buffer_string(&sql), what, read_only, error);
        }

        if (r < 0)
                error_table(error, table->label);
        return read_only ? MIN(r, 0) : r;
}

int pg_table_create(PgSink *s, const PgTable *t, bool read_only, Error *error) {
        return create_table(s, t, NULL, read_only, error);
}

int pg_table_create_partitioned(PgSink *s, const PgTable *t, const char *partition_by, Error *error) {
        return create_table(s, t, partition_by, /* read_only= */ false, error);
}
