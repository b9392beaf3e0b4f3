#include "db/postgresql/search_path.h"

#include "base/strv.h"

/* $1 is a value of search_path. PostgreSQL searches pg_catalog first if the path does not name it. A schema that is
 * missing stays in the path, since hde may create it, unless everyone could. */
static const char path_sql[] =
        "SELECT string_agg(quote_ident(name), ', ' ORDER BY place) FILTER (WHERE NOT is_open),"
        " min(quote_ident(name)) FILTER (WHERE is_open AND n.oid IS NOT NULL)"
        " FROM regexp_matches($1, '\"((?:[^\"]|\"\")*)\"|([^,\\s]+)', 'g') WITH ORDINALITY m (part, place),"
        " coalesce(replace(part[1], '\"\"', '\"'), lower(part[2])) written,"
        " coalesce(nullif(written, '$user'), current_user::text) name LEFT JOIN pg_namespace n ON nspname = name,"
        " coalesce(has_schema_privilege('public', n.oid, 'CREATE'),"
        "  has_database_privilege('public', current_database(), 'CREATE')) is_open"
        " WHERE name NOT IN ('', 'pg_catalog', 'pg_temp')";

int pg_user_path_load(PgConnection *c, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_query_with(c, path_sql, (const char *[]){c->login_path, NULL}, "read the search path", &result, error);
        if (r < 0)
                return r;

        string_replace(&c->user_path, xstrdup(PQgetvalue(result, 0, 0)));
        string_replace(&c->open_schema, xstrdup(pg_get_text(result, 0, 1)));
        return 0;
}

void pg_user_path_put_set(const PgConnection *c, Buffer *b) {
        assert(c->user_path);

        buffer_printf(b, "SET LOCAL search_path = %s", isempty(c->user_path) ? "''" : c->user_path);
}

char *pg_user_path_wrap(const PgConnection *c, const char *sql) {
        Buffer b = {};

        pg_user_path_put_set(c, &b);
        buffer_puts(&b, "; ");
        buffer_puts(&b, sql);
        buffer_puts(&b, "; " PG_SET_EMPTY_PATH);
        return buffer_take_string(&b);
}

int pg_query_with_user_path(PgConnection *c, const char *sql, const char *doing, PGresult **ret, Error *error) {
        _cleanup_free_ char *wrapped = pg_user_path_wrap(c, sql);

        return pg_query(c, wrapped, doing, ret, error);
}

char *pg_user_path_advice(const PgConnection *c, const PGresult *result) {
        /* No such function or operator, table, or type. Only an error inside a function has an internal query. */
        bool is_unknown =
                pg_result_is(result, "42883") || pg_result_is(result, "42P01") || pg_result_is(result, "42704");

        if (!c->open_schema || !is_unknown || !PQresultErrorField(result, PG_DIAG_INTERNAL_QUERY))
                return NULL;
        return xasprintf("hde keeps schema %s out of its search path, because everyone may create in it. Name the "
                         "schema in that function, or run there: REVOKE CREATE ON SCHEMA %s FROM PUBLIC;",
                         c->open_schema, c->open_schema);
}

/* Only users' types have a schema in their names. The catalogue's row types begin with pg_. */
bool pg_type_may_print_names(const char *type) {
        return startswith(type, "reg") || startswith(type, "pg_") || strchr(type, '.');
}

/* concat() computes its arguments from left to right, and only then prints them. */
void pg_put_printed_with_empty_path(Buffer *b, const char *value, const char *user_path) {
        buffer_printf(b,
                      "pg_catalog.concat(pg_catalog.concat(%s, pg_catalog.set_config('search_path', '', true)),"
                      " pg_catalog.left(pg_catalog.set_config('search_path', ",
                      value);
        pg_put_literal(b, user_path);
        buffer_puts(b, ", true), 0))");
}
