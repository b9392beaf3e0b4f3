/* Alters a table's columns to follow the source. Each step first checks whether it is still needed. */

#include "base/strv.h"
#include "db/postgresql/user_types.h"
#include "sink/postgresql/ddl/dependents.h"
#include "sink/postgresql/ddl/types.h"
#include "sink/sql/alter.h"

#define DATATYPE_MISMATCH "42804"
#define FOREIGN_KEY_VIOLATION "23503"

typedef struct Attribute {
        bool not_null;
        bool stored; /* a stored generated column */
        bool identity;
} Attribute;

/* Returns whether the table has that column. */
static int find_attribute(PgSink *s, const PgTable *t, const char *name, Attribute *ret, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_query_with(s->connection,
                          "SELECT attnotnull, attgenerated = 's', attidentity <> '' FROM pg_attribute"
                          " WHERE attrelid = $1 AND attname = $2::text AND attnum > 0 AND NOT attisdropped",
                          (const char *[]){t->oid, name, NULL}, "look for a column", &result, error);
        if (r < 0 || PQntuples(result) == 0)
                return MIN(r, 0);

        if (ret)
                *ret = (Attribute){pg_get_bool(result, 0, 0), pg_get_bool(result, 0, 1), pg_get_bool(result, 0, 2)};
        return 1;
}

/* Returns whether the table has a row for which CONDITION holds. */
static int has_row(PgSink *s, const PgTable *t, const char *condition, Error *error) {
        _cleanup_free_ char *sql = xasprintf("SELECT FROM %s AS t WHERE %s LIMIT 1", t->sql.name, condition);
        _cleanup_free_ char *doing = xasprintf("read table %s", t->sql.table->label);
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_query_with_user_path(s->connection, sql, doing, &result, error);
        return r < 0 ? r : PQntuples(result);
}

/* Creates the types that the destination needs before a statement can use TYPE. */
static int need_type(PgSink *s, const PgTable *t, const Alteration *a, const char *type, Error *error) {
        const Table *table = a->spec->table;
        int r;

        if (!streq(table->dialect, PG_DIALECT)) {
                r = sql_refuse_table(&t->sql, MSG_DESTINATION_TABLE, error,
                                     "needs a column of %s's type %s, which hde cannot translate", table->dialect,
                                     type);
                error_hint(error, "Alter the table there as it was altered at the source, and start the sender again.");
                return r;
        }

        /* With an empty search path, only the names of built-in types have no schema. */
        r = strchr(type, '.') || a->derived || a->column->collation
                    ? pg_types_create(s, t, table, /* with_functions= */ a->derived, /* read_only= */ false, error)
                    : 0;
        return MIN(r, 0);
}

int pg_column_rename(PgSink *s, PgTable *t, const Alteration *a, Error *error) {
        _cleanup_free_ char *old = sql_quote_name(a->old_name), *name = sql_quote_name(a->name);
        int r;

        r = streq(old, name) ? 0 : find_attribute(s, t, a->old_name, NULL, error);
        if (r <= 0)
                return r;
        r = find_attribute(s, t, a->name, NULL, error);
        if (r > 0)
                return sql_refuse_rename(&t->sql, "column", a->old_name, a->name, error);
        if (r >= 0)
                r = pg_name_check(s, t, a->name, error);
        return r < 0 ? r : pg_alter_run(s, t, error, "ALTER TABLE %s RENAME COLUMN %s TO %s", t->sql.name, old, name);
}

static int add_derived(PgSink *s, const PgTable *t, const Alteration *a, Error *error) {
        const DerivedColumn *d = a->derived;
        _cleanup_free_ char *name = sql_quote_name(d->name), *type = sql_collated_type(d->type, d->collation);
        int r;

        r = find_attribute(s, t, d->name, NULL, error);
        if (r != 0)
                return MIN(r, 0);

        r = pg_derived_check_currency(s, t, d, /* creating= */ true, error);
        if (r >= 0)
                r = pg_derived_check_locale(s, t, d, /* creating= */ true, error);
        if (r >= 0)
                r = need_type(s, t, a, d->type, error);
        if (r < 0)
                return r;
        return pg_alter_run(s, t, error, "ALTER TABLE %s ADD COLUMN %s %s GENERATED ALWAYS AS (%s) STORED", t->sql.name,
                            name, type, d->expression);
}

/* Sets the column to its fill value in those of this server's rows where it is NULL. */
static int fill_rows(PgSink *s, PgTable *t, bool existed, Error *error) {
        const Column *column = &t->sql.table->columns[0];
        _cleanup_free_ char *name = sql_quote_name(column->name), *fill = NULL;
        SqlObstacle obstacle = existed ? sql_fill_obstacle(&s->base, &t->sql) : OBSTACLE_NONE;
        _cleanup_(PQclearp) PGresult *found = NULL;
        const PgColumn *c = &t->columns[0];
        Buffer *b;
        int r;

        r = sql_table_check_complete(&t->sql, error);
        if (r >= 0)
                r = pg_column_fill(s, t, c->type, &fill, error);
        if (r >= 0 && fill) {
                Value value = value_of(fill, strlen(fill));

                r = c->check == CHECK_NEVER ? 0 : pg_check_value(s, t, &(SqlParameter){0, &value}, error);
        }
        if (r >= 0 && obstacle != OBSTACLE_NONE)
                r = pg_sink_settle(s, error);
        if (r >= 0 && obstacle != OBSTACLE_NONE) {
                b = pg_sink_sql(s);
                buffer_printf(b, "SELECT FROM %s AS t WHERE pg_catalog.num_nulls(t.%s) = %d", t->sql.target, name,
                              obstacle == OBSTACLE_NULL);
                if (obstacle == OBSTACLE_OTHER_VALUE && fill) {
                        buffer_printf(b, " AND pg_catalog.concat(t.%s) COLLATE \"C\" <> pg_catalog.concat(", name);
                        pg_put_literal(b, fill);
                        buffer_printf(b, "::text::%s::%s)", c->base, c->type);
                }
                sql_put_own_condition(&t->sql, " AND ", b);
                buffer_puts(b, " LIMIT 1");
                r = pg_query_with_user_path(s->connection, buffer_string(b), "read a column", &found, error);
        }
        if (r >= 0 && found && PQntuples(found) > 0)
                return sql_refuse_fill(&t->sql, obstacle, error);
        if (r < 0 || !fill)
                return r;

        b = pg_sink_sql(s);
        buffer_printf(b, "UPDATE %s AS t SET %s = $1::%s WHERE pg_catalog.num_nulls(t.%s) = 1", t->sql.target, name,
                      c->base, name);
        sql_put_own_condition(&t->sql, " AND ", b);

        pg_parameters_reset(&s->parameters, 1);
        pg_parameters_add(&s->parameters, PG_TYPE_TEXT, fill, strlen(fill));
        r = pg_sink_send(s, NULL, (PgPending){.table = t}, error);
        return r < 0 ? r : pg_sink_settle(s, error);
}

/* Adds the column with its fill value as a temporary default. PostgreSQL then gives existing rows that value without
 * rewriting them. */
static int add_filled(PgSink *s, const PgTable *t, const Column *column, const char *name, Error *error) {
        _cleanup_(buffer_done) Buffer fill = {};
        _cleanup_free_ char *text = NULL, *type = sql_collated_type(column->type, column->collation);
        int r;

        r = pg_column_fill(s, t, column->type, &text, error);
        if (r < 0)
                return r;

        pg_put_literal(&fill, text);
        return pg_alter_run(s, t, error,
                            "ALTER TABLE %s ADD COLUMN %s %s%s DEFAULT %s; ALTER TABLE %s ALTER COLUMN %s DROP DEFAULT",
                            t->sql.name, name, type, column->not_null ? " NOT NULL" : "", buffer_string(&fill),
                            t->sql.name, name);
}

int pg_column_add(PgSink *s, PgTable *t, const Alteration *a, Error *error) {
        _cleanup_free_ char *name = NULL;
        const Column *column = a->column;
        bool shared = t->sql.origin >= 0, nullable;
        int r;

        if (!column)
                return add_derived(s, t, a, error);

        name = sql_quote_name(column->name);
        if (t->sql.columns[0].generated)
                return pg_alter_run(s, t, error, "ALTER TABLE %s ALTER COLUMN %s DROP EXPRESSION", t->sql.name, name);
        if (t->sql.columns[0].found)
                return fill_rows(s, t, /* existed= */ true, error);

        r = pg_name_check(s, t, column->name, error);
        if (r >= 0)
                r = need_type(s, t, a, column->type, error);
        if (r < 0)
                return r;
        if (column->fill && !shared)
                return add_filled(s, t, column, name, error);

        /* A shared table's column must be nullable, because other servers send no value until they have the column
         * too. */
        r = shared || !column->not_null ? 1 : has_row(s, t, "true", error);
        if (r < 0)
                return r;
        nullable = r > 0;

        _cleanup_free_ char *type = sql_collated_type(column->type, column->collation);
        r = pg_alter_run(s, t, error, "ALTER TABLE %s ADD COLUMN %s %s%s", t->sql.name, name, type,
                         nullable ? "" : " NOT NULL");
        if (r < 0 || !column->fill)
                return r;

        r = pg_columns_load(s, t, error);
        return r < 0 ? r : fill_rows(s, t, /* existed= */ false, error);
}

/* A cast rounds and truncates silently, so check that each value stays the same number, or else converts back to the
 * same text. */
static int check_convertible(PgSink *s, const PgTable *t, const Column *column, const char *name, Error *error) {
        _cleanup_free_ char *condition = NULL;
        _cleanup_(error_done) Error failure = {};
        int r;

        if (t->columns[0].equivalence == SAME_NUMBER)
                condition = xasprintf("t.%s::text::%s::text::numeric <> t.%s::text::numeric", name, column->type, name);
        else
                condition = xasprintf(
                        "pg_catalog.concat(t.%s::text::%s::text::%s) COLLATE \"C\" <> pg_catalog.concat(t.%s)", name,
                        column->type, t->columns[0].type, name);

        r = has_row(s, t, condition, &failure);
        if (r < 0 && r != -EIO)
                error_move(error, &failure);
        if (r <= 0 && r != -EIO)
                return r;

        r = sql_refuse_table(&t->sql, MSG_DESTINATION_TABLE, error,
                             "has values in column %s that its new type %s cannot hold", column->name, column->type);
        error_hint(error, "Give that column there a type that holds both the old values and the new, such as text, and "
                          "start the sender again.");
        return r;
}

/* Drops a default that cannot be cast to the column's new type, and tries CHANGE again. */
static int retype_without_default(PgSink *s, const PgTable *t, const PgSubject *subject, const char *change,
                                  Error *error) {
        _cleanup_(pg_dependents_done) PgDependents defaults = {};
        int r;

        r = pg_dependents_read(s, subject, DEPENDENT_DEFAULT, NULL, &defaults, error);
        if (r >= 0)
                r = pg_dependents_drop(s, &defaults, error);
        if (r >= 0)
                r = pg_alter_run(s, t, error, "ALTER TABLE %s %s", t->sql.name, change);
        FOREACH_ARRAY(object, defaults.objects, r >= 0 ? defaults.n_objects : 0)
                sink_warn(&s->base, "%s is dropped, since it does not fit the column's new type. It was: %s;",
                          object->label, object->create);
        return r;
}

int pg_column_change_type(PgSink *s, const PgTable *t, const char *column, const char *change, Error *error) {
        _cleanup_(pg_dependents_done) PgDependents in_the_way = {}, foreign_keys = {};
        _cleanup_(error_done) Error failure = {};
        PgSubject subject = {"pg_class", t->oid, column};
        int r;

        r = pg_dependents_read(s, &subject, DEPENDENTS_IN_THE_WAY, NULL, &in_the_way, error);
        if (r >= 0)
                r = pg_dependents_drop(s, &in_the_way, error);
        if (r < 0)
                return r;

        /* PostgreSQL checks the column's foreign keys again if it has to. That fails while a table awaits its copy,
         * or while the other end has the old type. */
        r = pg_alter_run(s, t, &failure, "ALTER TABLE %s %s", t->sql.name, change);
        if (r == -EIO && s->base.spec.destination->mirror) {
                error_done(&failure);
                r = pg_dependents_drop_mirrored(s, &subject, &failure);
                if (r >= 0)
                        r = pg_alter_run(s, t, &failure, "ALTER TABLE %s %s", t->sql.name, change);
        }
        if (r == -EIO && (pg_failed_with(s->connection, FOREIGN_KEY_VIOLATION) ||
                          pg_failed_with(s->connection, DATATYPE_MISMATCH))) {
                error_done(&failure);
                r = pg_dependents_read(s, &subject, DEPENDENT_FOREIGN_KEY, NULL, &foreign_keys, &failure);
                if (r >= 0)
                        r = pg_dependents_drop(s, &foreign_keys, &failure);
                if (r >= 0)
                        r = pg_alter_run(s, t, &failure, "ALTER TABLE %s %s", t->sql.name, change);
        }
        if (r == -EIO && pg_failed_with(s->connection, DATATYPE_MISMATCH)) {
                error_done(&failure);
                r = retype_without_default(s, t, &subject, change, &failure);
        }
        if (r < 0) {
                error_move(error, &failure);
                return r;
        }

        r = pg_dependents_create(s, &foreign_keys, error);
        return r < 0 ? r : pg_dependents_create(s, &in_the_way, error);
}

/* Gives the column the source's collation, and leaves its type as it is. */
static int follow_collation(PgSink *s, const PgTable *t, const Alteration *a, const char *name, Error *error) {
        _cleanup_free_ char *type = sql_collated_type(t->columns[0].type, a->column->collation), *change = NULL;
        _cleanup_(PQclearp) PGresult *differs = NULL;
        int r;

        if (!a->spec->table->knows_collations)
                return 0;

        r = pg_query_with(s->connection,
                          "SELECT FROM pg_attribute WHERE attrelid = $1 AND attname = $2::text AND attcollation <> 0"
                          " AND coalesce(" PG_COLLATION_NAME("attcollation", "atttypid") ", '') <> $3",
                          (const char *[]){t->oid, a->column->name, a->column->collation ?: "", NULL},
                          "look for a column", &differs, error);
        if (r < 0 || PQntuples(differs) == 0)
                return r;

        r = need_type(s, t, a, a->column->type, error);
        change = xasprintf("ALTER COLUMN %s TYPE %s", name, type);
        return r < 0 ? r : pg_column_change_type(s, t, a->column->name, change, error);
}

/* A composite's text has its fields in their order, without their names. */
static int check_fields_agree(PgSink *s, const PgTable *t, const Column *column, const char *name, Error *error) {
        _cleanup_free_ char *condition = xasprintf("pg_catalog.num_nulls(t.%s) = 0", name);
        int r;

        r = t->columns[0].container ? pg_types_differ_in_fields(s, t->columns[0].type, column->type, error) : 0;
        if (r > 0)
                r = has_row(s, t, condition, error);
        if (r <= 0)
                return r;

        r = sql_refuse_table(&t->sql, MSG_DESTINATION_TABLE, error,
                             "has values in column %s whose fields its new type %s would misread", column->name,
                             column->type);
        error_hint(error, "Give that column there the type text, and start the sender again. Then convert the old "
                          "values, and give it the new type.");
        return r;
}

/* Text holds the values of any type, but does not sort or compare them as that type does. So a column that had the
 * source's text type gets the new type too. If anything is in the way it stays text, which loses no value. */
static int try_leaving_text(PgSink *s, const PgTable *t, const Alteration *a, const char *name, Error *error) {
        const Column *column = a->column;
        _cleanup_free_ char *type = sql_collated_type(column->type, column->collation),
                            *change = xasprintf("ALTER COLUMN %s TYPE %s USING %s::%s", name, type, name, column->type);
        _cleanup_(error_done) Error failure = {};
        int r;

        r = need_type(s, t, a, column->type, error);
        if (r >= 0)
                r = pg_query(s->connection, "SAVEPOINT leaving_text", "alter a column", NULL, error);
        if (r < 0)
                return r;

        r = check_convertible(s, t, column, name, &failure);
        if (r >= 0)
                r = pg_column_change_type(s, t, column->name, change, &failure);
        if (r >= 0)
                return pg_query(s->connection, "RELEASE leaving_text", "alter a column", NULL, error);
        if (failure.code != MSG_DESTINATION_TABLE && failure.code != MSG_DESTINATION_PRIVILEGE) {
                error_move(error, &failure);
                return r;
        }

        sink_warn(&s->base,
                  "column %s of table %s stays text, because an old value or one of the destination's objects does not "
                  "fit its new type. To give it that type, run there once the table is repaired: ALTER TABLE %s %s;",
                  column->name, t->sql.table->label, t->sql.name, change);
        return pg_query(s->connection, "ROLLBACK TO leaving_text; RELEASE leaving_text", "alter a column", NULL, error);
}

int pg_column_retype(PgSink *s, PgTable *t, const Alteration *a, Error *error) {
        const Column *column = a->column;
        _cleanup_free_ char *name = sql_quote_name(column->name), *change = NULL,
                            *type = sql_collated_type(column->type, column->collation);
        const char *now = t->columns[0].type;
        int r;

        if (!t->sql.columns[0].found)
                return 0;
        /* A mirror has exactly the source's types. Other servers that feed the table may still send any value. */
        bool may_be_wider = !s->base.spec.destination->mirror || a->spec->origin || streq(now, column->type);
        if (may_be_wider && pg_type_takes_any_text(now) && streq_ptr(now, a->old_type) &&
            !pg_type_takes_any_text(column->type) && t->sql.origin < 0)
                return try_leaving_text(s, t, a, name, error);
        if (may_be_wider && (pg_type_takes_any_text(now) || pg_type_holds_all_of(now, column->type)))
                return follow_collation(s, t, a, name, error);

        r = need_type(s, t, a, column->type, error);
        if (r < 0)
                return r;

        /* Without USING, PostgreSQL rewrites the table only if it must. A real goes through text instead, because a
         * direct cast would add digits. */
        if (pg_type_holds_all_of(column->type, now) && !streq(now, "real"))
                change = xasprintf("ALTER COLUMN %s TYPE %s", name, type);
        else {
                r = check_fields_agree(s, t, column, name, error);
                if (r >= 0)
                        r = check_convertible(s, t, column, name, error);
                change = xasprintf("ALTER COLUMN %s TYPE %s USING %s::text::%s", name, type, name, column->type);
        }
        if (r >= 0 && strchr(now, '.') && strchr(column->type, '.'))
                return pg_column_replace_type(s, t, column, change, error);
        return r < 0 ? r : pg_column_change_type(s, t, column->name, change, error);
}

int pg_column_relax(PgSink *s, PgTable *t, const Alteration *a, Error *error) {
        _cleanup_free_ char *name = sql_quote_name(a->name);
        _cleanup_(buffer_done) Buffer sql = {};
        Attribute attribute;
        int r;

        r = find_attribute(s, t, a->name, &attribute, error);
        if (r <= 0)
                return r;

        if (attribute.stored || attribute.identity)
                buffer_printf(&sql, "ALTER TABLE %s ALTER COLUMN %s DROP %s", t->sql.name, name,
                              attribute.stored ? "EXPRESSION" : "IDENTITY");
        if (attribute.not_null)
                buffer_printf(&sql, "%sALTER TABLE %s ALTER COLUMN %s DROP NOT NULL", sql.size > 0 ? "; " : "",
                              t->sql.name, name);
        return sql.size > 0 ? pg_alter_run(s, t, error, "%s", buffer_string(&sql)) : 0;
}
