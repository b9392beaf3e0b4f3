/* Finds out whether a value would mean something else at the destination than at the source, although the destination
 * would take its text: because a type of the same name is another one, or because the locale differs. */

#include "base/strv.h"
#include "change/table_types.h"
#include "db/postgresql/user_types.h"
#include "sink/postgresql/ddl/types.h"

#define SHOWN_PARTS_MAX 12
#define DEPTH_MAX 64

/* Either enum may have labels that the other lacks, as when several servers feed one table. */
static bool labels_agree(const UserType *there, const UserType *type) {
        const TypePart *last = NULL;

        FOREACH_ARRAY(label, type->parts, type->n_parts) {
                const TypePart *found = user_type_part_by_name(there, label->name);

                if (found && last && found < last)
                        return false;
                last = found ?: last;
        }
        return last || there->n_parts == 0 || type->n_parts == 0;
}

bool pg_type_means_the_same(const UserType *there, const UserType *type) {
        /* Of these, hde knows only the name. */
        if (type->kind == TYPE_OPAQUE || type->extension || (type->kind == TYPE_FUNCTION && !type->definition))
                return !there->extension || !type->extension || streq(there->extension, type->extension);
        if (there->kind != type->kind && !(user_type_has_fields(there) && user_type_has_fields(type)))
                return false;
        if (type->kind == TYPE_ENUM)
                return labels_agree(there, type);
        if (there->n_parts != type->n_parts || (type->id > 0 && !streq_ptr(there->definition, type->definition)) ||
            user_type_heads_differ(there, type))
                return false;

        for (size_t i = 0; i < type->n_parts; i++) {
                const TypePart *to = &there->parts[i], *from = &type->parts[i];

                if (!streq(to->name, from->name) ||
                    !(pg_type_holds_all_of(to->type, from->type) || pg_type_takes_any_text(to->type)))
                        return false;
        }
        return true;
}

static void put_form(Buffer *b, const UserType *type) {
        static const char *const kinds[N_TYPE_KINDS] = {
                "a base type", "an enum",      "a domain",    "a composite", "a row type",
                "a range",     "a multirange", "a collation", "a function",
        };

        buffer_puts(b, kinds[type->kind]);
        for (size_t i = 0; i < MIN(type->n_parts, (size_t) SHOWN_PARTS_MAX); i++) {
                const TypePart *part = &type->parts[i];

                buffer_printf(b, "%s%s%s%s%s%s", i == 0 ? " of " : ", ", part->name,
                              *part->name && part->type ? " " : "", part->type ?: "",
                              part->collation ? " COLLATE " : "", part->collation ?: "");
        }
        if (type->n_parts > SHOWN_PARTS_MAX)
                buffer_puts(b, " and more");
        if (type->definition && type->kind != TYPE_FUNCTION)
                buffer_printf(b, " with %s", type->definition);
}

int pg_type_refuse_other_meaning(const PgTable *t, const UserType *there, const UserType *type, Error *error) {
        _cleanup_(buffer_done) Buffer here = {}, source = {};
        const char *noun = user_type_noun(type);
        int r;

        put_form(&here, there);
        put_form(&source, type);
        if (type->kind == TYPE_FUNCTION && user_type_heads_differ(there, type))
                r = sql_refuse_table(
                        &t->sql, MSG_DESTINATION_TABLE, error,
                        "needs function %s, which begins otherwise there: with %s, and at the source with %s",
                        type->name, there->head, type->head);
        else if (type->kind == TYPE_FUNCTION)
                r = sql_refuse_table(&t->sql, MSG_DESTINATION_TABLE, error,
                                     "needs function %s, which has another body there than at the source", type->name);
        else
                r = sql_refuse_table(&t->sql, MSG_DESTINATION_TABLE, error,
                                     "needs %s %s, which has another meaning there: it is %s, and at the source %s",
                                     noun, type->name, buffer_string(&here), buffer_string(&source));
        error_hint(error, "Define that %s there as the source has it%s.", noun,
                   t->oid ? ", and run hdectl verify --repair if the table has rows"
                          : ", or rename it so that hde can create the source's");
        return r;
}

/* SQL for the names of the fields that TYPE has at any depth, each with a comma before it. Fields of a field follow
 * it. NULL if there are none. */
#define FIELD_NAMES(type)                                                                                        \
        "(WITH RECURSIVE f (type, place, name) AS (SELECT " type "::regtype::oid, '{}'::int2[], NULL::name"      \
        " UNION ALL SELECT p.type, f.place || p.n, p.name FROM f JOIN pg_type y ON y.oid = f.type, LATERAL ("    \
        "  SELECT atttypid, attnum, attname FROM pg_attribute"                                                   \
        "   WHERE attrelid = y.typrelid AND attnum > 0 AND NOT attisdropped"                                     \
        "  UNION ALL SELECT unnest(ARRAY[y.typbasetype, y.typelem] || ARRAY(SELECT rngsubtype FROM pg_range"     \
        "   WHERE y.oid IN (rngtypid, rngmultitypid))), 0::int2, NULL) p (type, n, name) WHERE f.type >= 16384)" \
        " SELECT string_agg(',' || name, '' ORDER BY place) FROM f)"

int pg_types_differ_in_fields(PgSink *s, const char *a, const char *b, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_query_with(s->connection, "SELECT " FIELD_NAMES("$1") " <> " FIELD_NAMES("$2"),
                          (const char *[]){a, b, NULL}, "look for a type", &result, error);
        return r < 0 ? r : pg_get_bool(result, 0, 0);
}

/* Writes what FIELD_NAMES() gives at the source. The limits are for a definition from another machine.
 * NOLINTNEXTLINE(misc-no-recursion) */
static void put_field_names(const Table *table, const UserType *type, unsigned depth, Buffer *b) {
        FOREACH_ARRAY(part, type->parts, type->kind == TYPE_OPAQUE ? 0 : type->n_parts) {
                const UserType *inner = table_find_type(table, part->type);

                if (user_type_has_fields(type))
                        buffer_printf(b, ",%s", part->name);
                if (inner && depth < DEPTH_MAX && b->size < MIB)
                        put_field_names(table, inner, depth + 1, b);
        }
}

/* The column may have a composite of another name than at the source. */
static int check_column_fields(PgSink *s, const PgTable *t, size_t column, Error *error) {
        const Table *table = t->sql.table;
        const UserType *type = table_find_type(table, table->columns[column].type);
        _cleanup_(PQclearp) PGresult *result = NULL;
        _cleanup_(buffer_done) Buffer names = {};
        int r;

        if (type)
                put_field_names(table, type, 0, &names);
        if (names.size == 0)
                return 0;

        r = pg_query_with(s->connection, "SELECT " FIELD_NAMES("$1"), (const char *[]){t->columns[column].type, NULL},
                          "look for a type", &result, error);
        if (r < 0 || PQgetisnull(result, 0, 0) || streq(PQgetvalue(result, 0, 0), buffer_string(&names)))
                return MIN(r, 0);

        r = sql_refuse_table(&t->sql, MSG_DESTINATION_TABLE, error,
                             "would misread column %s: its type %s has the fields %s there, and the source's has %s",
                             table->columns[column].name, t->columns[column].type, PQgetvalue(result, 0, 0) + 1,
                             buffer_string(&names) + 1);
        error_hint(error, "Give that column there a type with the source's fields in their order, or the type text.");
        return r;
}

static int has_source_expression(PgSink *s, const PgTable *t, const DerivedColumn *column, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_query_with(s->connection,
                          "SELECT FROM pg_attribute JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum"
                          " WHERE attrelid = $1::oid AND attname = $2::text AND attgenerated <> ''"
                          " AND pg_get_expr(adbin, adrelid) = $3::text"
                          " AND adbin::text ~ ':(inputcollid|minmaxcollid) 100 '",
                          (const char *[]){t->oid, column->name, column->expression, NULL}, "look for a column",
                          &result, error);
        return r < 0 ? r : PQntuples(result);
}

int pg_derived_check_locale(PgSink *s, const PgTable *t, const DerivedColumn *column, bool creating, Error *error) {
        _cleanup_(pg_locale_done) PgLocale locale = {};
        int r;

        if (!column->locale_letters && !column->locale_order)
                return 0;

        r = pg_locale_read(s->connection, &locale, error);
        if (r < 0)
                return r;

        bool letters_differ = column->locale_letters && !streq(column->locale_letters, locale.letters);
        if (!letters_differ && !(column->locale_order && !streq(column->locale_order, locale.order)))
                return 0;

        r = creating ? 1 : has_source_expression(s, t, column, error);
        if (r <= 0)
                return r;

        r = sql_refuse_table(&t->sql, MSG_DESTINATION_TABLE, error,
                             "would compute other values than the source in generated column %s: its expression "
                             "depends on the database's locale, which %s otherwise there",
                             column->name, letters_differ ? "treats letters and their case" : "sorts text");
        error_hint(error,
                   "Create that database with the source's locale. Or define that column there yourself%s, with a "
                   "COLLATE that gives the source's values.",
                   creating ? " (with its table, if that is missing)" : " anew");
        return r;
}

/* Gives a column that the generated column $2 is computed from with the source's expression $3, but under another
 * collation than the source's. $4 has the source's columns, and $5 their collations. */
/* clang-format off */
static const char other_collation_sql[] =
        "SELECT a.attname, coalesce(nullif(coll, ''), 'that of its type') FROM pg_attribute g"
        " JOIN pg_attrdef ON adrelid = g.attrelid AND adnum = g.attnum"
        " JOIN pg_attribute a ON a.attrelid = g.attrelid AND adbin::text ~ (':varattno ' || a.attnum || ' ')"
        " JOIN unnest($4::name[], $5::text[]) u (name, coll) ON name = a.attname"
        " WHERE g.attrelid = $1::oid AND g.attname = $2::text AND g.attgenerated <> ''"
        " AND pg_get_expr(adbin, adrelid) = $3::text"
        " AND coalesce(" PG_COLLATION_NAME("a.attcollation", "a.atttypid") ", '') <> coll"
        " AND EXISTS (SELECT FROM regexp_matches(adbin::text, 'funcid ([0-9]+)', 'g') m JOIN pg_proc p ON p.oid = m[1]::oid"
        "  WHERE proname ~ " PG_LETTER_FUNCTIONS " OR proname ~ " PG_ORDER_FUNCTIONS ") LIMIT 1";
/* clang-format on */

static int check_derived_collations(PgSink *s, const PgTable *t, const DerivedColumn *derived, Error *error) {
        _cleanup_(strv_freep) char **names = NULL, **collations = NULL;
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        FOREACH_ARRAY(column, t->sql.table->columns, t->sql.table->n_columns) {
                strv_add(&names, column->name);
                strv_add(&collations, column->collation ?: "");
        }

        _cleanup_free_ char *name_array = pg_array_of(names), *collation_array = pg_array_of(collations);
        r = pg_query_with(
                s->connection, other_collation_sql,
                (const char *[]){t->oid, derived->name, derived->expression, name_array, collation_array, NULL},
                "look for a column", &result, error);
        if (r < 0 || PQntuples(result) == 0)
                return r;

        r = sql_refuse_table(&t->sql, MSG_DESTINATION_TABLE, error,
                             "would compute other values than the source in generated column %s, as column %s has "
                             "another collation there",
                             derived->name, PQgetvalue(result, 0, 0));
        error_hint(error, "Give that column there the source's collation, %s, and define the generated column anew.",
                   PQgetvalue(result, 0, 1));
        return r;
}

/* For two types that mean the same. A label that the destination lacks does not count, because it is added at the
 * latest when a row needs it. Nor does a missing collation, since release 0.1.0 created types without them. */
static bool is_exactly(const PgTable *t, const UserType *there, const UserType *type) {
        if (type->id == 0 || type->kind == TYPE_OPAQUE || type->extension || type->kind == TYPE_FUNCTION)
                return true;
        if (type->kind != TYPE_ENUM) {
                for (size_t i = 0; i < type->n_parts; i++)
                        if (!streq(there->parts[i].type, type->parts[i].type) ||
                            (there->parts[i].collation &&
                             !streq_ptr(there->parts[i].collation, type->parts[i].collation)))
                                return false;
                return true;
        }

        FOREACH_ARRAY(label, there->parts, there->n_parts)
                if (t->sql.origin < 0 && !user_type_part_by_name(type, label->name))
                        return false;
        return true;
}

/* If the destination's table has other columns than a row type, the sender uses a composite of another name. */
static bool may_have_stand_in(const Table *table, const UserType *type) {
        FOREACH_ARRAY(part, type->parts, type->n_parts) {
                const UserType *inner = table_find_type(table, part->type);

                if (inner && inner->table_id > 0)
                        return true;
        }
        return type->kind == TYPE_ROW;
}

int pg_table_check_meaning(PgSink *s, const PgTable *t, Error *error) {
        const Table *table = t->sql.table;
        int r = 0;

        if (!streq(table->dialect, PG_DIALECT))
                return 0;

        FOREACH_ARRAY(type, table->types, table->n_types) {
                _cleanup_(user_type_done) UserType there = {};

                r = may_have_stand_in(table, type) ? 0 : pg_type_find(s, type, &there, error);
                if (r < 0)
                        return r;
                if (r > 0 &&
                    (!pg_type_means_the_same(&there, type) || (s->has_snapshot && !is_exactly(t, &there, type))))
                        return pg_type_refuse_other_meaning(t, &there, type, error);
        }

        for (size_t i = 0; t->oid && i < table->n_columns && r >= 0; i++)
                r = check_column_fields(s, t, i, error);
        for (size_t i = 0; t->oid && i < table->n_derived && r >= 0; i++)
                r = pg_derived_check_locale(s, t, &table->derived[i], /* creating= */ false, error);

        /* hdectl verify compares the values themselves. */
        for (size_t i = 0; t->oid && table->knows_collations && !s->has_snapshot && i < table->n_derived && r >= 0; i++)
                r = check_derived_collations(s, t, &table->derived[i], error);
        return MIN(r, 0);
}
