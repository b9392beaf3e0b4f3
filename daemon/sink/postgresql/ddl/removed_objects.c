#include "sink/postgresql/ddl/removed_objects.h"

#define DOING "keep the definitions of dropped constraints"

static const char store_state_sql[] =
        "SELECT pg_get_userbyid(relowner) = current_user, c.oid IS NULL AND has_schema_privilege(n.oid, 'CREATE')"
        " FROM pg_namespace n LEFT JOIN pg_class c ON relnamespace = n.oid AND relname = 'removed_object'"
        " WHERE nspname = 'hde'";

static const char create_store_sql[] =
        "CREATE TABLE hde.removed_object (number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, table_name text,"
        " column_name text, kind integer, key text, label text, statement text, adorn text, finish text)";

/* Returns whether the table can be used. */
static int open_store(PgSink *s, bool create, Error *error) {
        _cleanup_(PQclearp) PGresult *state = NULL;
        int r;

        r = pg_query(s->connection, store_state_sql, DOING, &state, error);
        if (r < 0 || PQntuples(state) == 0)
                return r;
        if (create && pg_get_bool(state, 0, 1))
                return pg_create(s, create_store_sql, "table hde.removed_object", error);
        return pg_get_bool(state, 0, 0);
}

int pg_removed_object_store(PgSink *s, const char *table, const char *column, const PgDependent *object, Error *error) {
        _cleanup_free_ char *kind = xasprintf("%u", (unsigned) object->kind);
        int r = open_store(s, /* create= */ true, error);

        if (r <= 0)
                return r;
        return pg_query_with(
                s->connection,
                "INSERT INTO hde.removed_object VALUES (DEFAULT, $1, $2, $3, $4, $5, $6, $7, nullif($8, ''))",
                (const char *[]){table, column, kind, object->key, object->label, object->create, object->adorn ?: "",
                                 object->finish ?: "", NULL},
                DOING, NULL, error);
}

int pg_removed_objects_read(PgSink *s, const char *table, const char *column, bool forget, PgDependents *d,
                            Error *error) {
        _cleanup_(PQclearp) PGresult *rows = NULL;
        int r;

        r = open_store(s, /* create= */ false, error);
        if (r <= 0)
                return r;

        r = pg_query_with(
                s->connection,
                "WITH gone AS (DELETE FROM hde.removed_object WHERE $3 AND (table_name, column_name) = ($1, $2))"
                " SELECT kind, key, label, statement, adorn, finish FROM hde.removed_object"
                " WHERE (table_name, column_name) = ($1, $2) ORDER BY number",
                (const char *[]){table, column, forget ? "t" : "f", NULL}, DOING, &rows, error);
        for (int row = 0; r >= 0 && row < PQntuples(rows); row++)
                *ARRAY_ADD(d->objects, d->n_objects) = (PgDependent){
                        .kind = (PgDependentKind) pg_get_u64(rows, row, 0),
                        .key = xstrdup(PQgetvalue(rows, row, 1)),
                        .label = xstrdup(PQgetvalue(rows, row, 2)),
                        .create = xstrdup(PQgetvalue(rows, row, 3)),
                        .adorn = xstrdup(PQgetvalue(rows, row, 4)),
                        .finish = xstrdup(pg_get_text(rows, row, 5)),
                };
        return r;
}
