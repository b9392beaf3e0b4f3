/* Finds user types, and creates those that are missing. */

#include "sink/postgresql/ddl/types.h"

#include "base/strv.h"
#include "change/table_types.h"
#include "db/postgresql/user_types.h"

void pg_put_signature(Buffer *b, const char *name, const UserType *function) {
        buffer_printf(b, "%s(", name);
        FOREACH_ARRAY(argument, function->parts, function->n_parts)
                buffer_printf(b, "%s%s", argument > function->parts ? ", " : "", argument->type);
        buffer_putc(b, ')');
}

/* The lookups fail in a schema that the user may not use, and a function's fails if an argument's type is missing. */
static const char find_sql[] =
        "SELECT has_schema_privilege(oid, 'USAGE'), CASE WHEN NOT has_schema_privilege(oid, 'USAGE') THEN NULL"
        " WHEN $3 = 'type' THEN ARRAY[to_regtype($2)::oid::int8]"
        " WHEN $3 = 'collation' THEN ARRAY[to_regcollation($2)::oid::int8 + " PG_COLLATION_IDS "]"
        " ELSE ARRAY(SELECT p.oid::int8 + " PG_FUNCTION_IDS " FROM pg_proc p"
        "  WHERE pronamespace = n.oid AND proname = (parse_ident($2))[cardinality(parse_ident($2))]::name) END"
        " FROM pg_namespace n WHERE nspname = $1::text";

int pg_type_find(PgSink *s, const UserType *like, UserType *ret, Error *error) {
        _cleanup_free_ char *what = xasprintf("%s %s", user_type_noun(like), like->name);
        _cleanup_(pg_user_types_done) PgUserTypes found = {};
        _cleanup_(PQclearp) PGresult *ids = NULL;
        int r;

        r = pg_query_with(s->connection, find_sql,
                          (const char *[]){like->schema, like->name, user_type_noun(like), NULL}, "look for a type",
                          &ids, error);
        if (r < 0 || PQntuples(ids) == 0)
                return MIN(r, 0);
        if (!pg_get_bool(ids, 0, 0)) {
                r = pg_schema_check(s, like->schema, what, error);
                return MIN(r, 0);
        }

        r = pg_user_types_read(s->connection, PQgetvalue(ids, 0, 1), &found, error);
        FOREACH_ARRAY(t, found.all, found.n) {
                string_replace(&t->type.name, xstrdup(like->name));
                if (user_type_names_collide(&t->type, like)) {
                        *ret = TAKE_STRUCT(t->type);
                        return 1;
                }
        }
        return MIN(r, 0);
}

static void put_part(Buffer *b, const TypePart *part) {
        buffer_puts(b, part->type);
        if (part->collation)
                buffer_printf(b, " COLLATE %s", part->collation);
}

static const UserType *find_multirange(const Table *table, const UserType *range) {
        FOREACH_ARRAY(type, table->types, table->n_types)
                if (type->kind == TYPE_MULTIRANGE && streq(type->parts[0].type, range->name))
                        return type;
        return NULL;
}

static void put_range(Buffer *b, const UserType *range, const char *name, const char *multirange) {
        buffer_printf(b, "CREATE TYPE %s AS RANGE (subtype = %s", name, range->parts[0].type);
        if (range->parts[0].collation)
                buffer_printf(b, ", collation = %s", range->parts[0].collation);
        if (range->definition)
                buffer_printf(b, ", %s", range->definition);
        if (multirange)
                buffer_printf(b, ", multirange_type_name = %s", multirange);
        buffer_putc(b, ')');
}

/* A range comes with functions of its name, which stay when it is renamed and which only a superuser may rename. So if
 * an earlier range had this name, the new one is created under another name first. */
static int put_create_range(PgSink *s, const Table *table, const UserType *range, Buffer *b, Error *error) {
        const UserType *multirange = find_multirange(table, range);
        _cleanup_(PQclearp) PGresult *taken = NULL;
        int r;

        r = pg_query_with(s->connection,
                          "SELECT FROM pg_proc WHERE prosrc ~ 'range_constructor'"
                          " AND format('%s.%I', pronamespace::regnamespace, proname) IN ($1, $2)",
                          (const char *[]){range->name, multirange ? multirange->name : "", NULL}, "look for a type",
                          &taken, error);
        if (r < 0)
                return r;
        if (PQntuples(taken) == 0 || !multirange) {
                put_range(b, range, range->name, multirange ? multirange->name : NULL);
                return 0;
        }

        _cleanup_free_ char *suffix = xasprintf("_hde_new_%" PRIu64, range->id),
                            *multi_suffix = xasprintf("_hde_new_%" PRIu64, multirange->id);
        _cleanup_free_ char *name = user_type_name_with(range, suffix),
                            *multi_name = user_type_name_with(multirange, multi_suffix);

        put_range(b, range, name, multi_name);
        buffer_printf(b, "; ALTER TYPE %s RENAME TO %s; ALTER TYPE %s RENAME TO %s", name, user_type_local_name(range),
                      multi_name, user_type_local_name(multirange));
        return 0;
}

/* Writes nothing for a type that hde cannot create. */
static int put_create(PgSink *s, const Table *table, const UserType *type, Buffer *b, Error *error) {
        if (type->is_closed)
                return 0;

        if (type->extension) {
                buffer_puts(b, "CREATE EXTENSION IF NOT EXISTS ");
                pg_put_name(b, type->extension);
                buffer_puts(b, " SCHEMA ");
                pg_put_name(b, type->schema);
                buffer_puts(b, " CASCADE");
        } else if (type->kind == TYPE_ENUM || type->kind == TYPE_COMPOSITE) {
                buffer_printf(b, "CREATE TYPE %s AS %s(", type->name, type->kind == TYPE_ENUM ? "ENUM " : "");
                FOREACH_ARRAY(part, type->parts, type->n_parts) {
                        buffer_puts(b, part > type->parts ? ", " : "");
                        buffer_put_quoted(b, part->name, part->type ? '"' : '\'');
                        if (part->type) {
                                buffer_putc(b, ' ');
                                put_part(b, part);
                        }
                }
                buffer_putc(b, ')');
        } else if (type->kind == TYPE_DOMAIN) {
                buffer_printf(b, "CREATE DOMAIN %s AS ", type->name);
                put_part(b, &type->parts[0]);
        } else if (type->kind == TYPE_COLLATION && type->definition)
                buffer_printf(b, "CREATE COLLATION %s (%s)", type->name, type->definition);
        else if (type->kind == TYPE_RANGE)
                return put_create_range(s, table, type, b, error);
        return 0;
}

static int refuse_missing(const PgTable *t, const UserType *type, Error *error) {
        int r = sql_refuse_table(&t->sql, MSG_DESTINATION_TABLE, error, "needs %s %s, which hde cannot create",
                                 user_type_noun(type), type->name);

        if (type->extension && type->is_closed)
                error_hint(
                        error,
                        "A receiver installs no extension. Install extension %s there in schema %s, or move it to that schema.",
                        type->extension, type->schema);
        else if (type->extension)
                error_hint(error,
                           "Extension %s lacks it there, or is in another schema. Update it, or move it to schema %s.",
                           type->extension, type->schema);
        else
                error_hint(error, "Create that %s there as the source has it, or the extension that it belongs to.",
                           user_type_noun(type));
        return r;
}

int pg_type_create(PgSink *s, const PgTable *t, const Table *table, const UserType *type, bool read_only,
                   Error *error) {
        _cleanup_free_ char *what = xasprintf("%s %s", user_type_noun(type), type->name);
        _cleanup_(user_type_done) UserType made = {};
        _cleanup_(buffer_done) Buffer sql = {};
        int r;

        /* A table brings its row type, and a range its multirange. */
        if (read_only && (type->kind == TYPE_ROW || type->kind == TYPE_MULTIRANGE))
                return 0;

        r = streq(type->schema, "pg_catalog") ? 0 : pg_schema_check(s, type->schema, what, error);
        if (r >= 0)
                r = put_create(s, table, type, &sql, error);
        if (r < 0)
                return r;

        bool is_function = type->kind == TYPE_FUNCTION && !type->extension;
        if (sql.size == 0 && !is_function)
                return refuse_missing(t, type, error);

        const UserType *multirange = find_multirange(table, type);
        r = read_only || streq(type->schema, "pg_catalog") ? 0 : pg_schema_create(s, type->schema, what, error);
        if (r >= 0 && !read_only && multirange)
                r = pg_schema_create(s, multirange->schema, what, error);
        if (r >= 0 && is_function)
                return pg_function_create(s, t, table, type, read_only, error);
        if (r < 0 || read_only)
                return MIN(r, 0);

        r = pg_create(s, buffer_string(&sql), what, error);
        if (r < 0 || !type->extension)
                return r;
        r = pg_type_find(s, type, &made, error);
        return r == 0 ? refuse_missing(t, type, error) : r;
}

int pg_types_create(PgSink *s, const PgTable *t, const Table *table, bool with_functions, bool read_only,
                    Error *error) {
        FOREACH_ARRAY(type, table->types, table->n_types) {
                _cleanup_(user_type_done) UserType there = {};
                int r = with_functions || type->kind != TYPE_FUNCTION ? pg_type_find(s, type, &there, error) : 1;

                if (r == 0)
                        r = pg_type_create(s, t, table, type, read_only, error);
                if (r < 0)
                        return r;
        }
        return 0;
}
