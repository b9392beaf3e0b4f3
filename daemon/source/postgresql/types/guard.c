#include "source/postgresql/types/guard.h"

#include "base/checksum.h"
#include "base/map.h"
#include "base/strv.h"
#include "change/table_types.h"
#include "source/postgresql/catalogue_poll.h"

/* A dropped field keeps its row, so the sum grows with each field that is added or dropped. The last column says
 * whether a label was renamed. */
static const char forms_sql[] =
        "SELECT pg_current_snapshot(), sum(1 + attisdropped::int), EXISTS (SELECT FROM"
        " unnest((SELECT $2::oid[]), (SELECT $3::text[])) l (id, name)"
        " WHERE (SELECT enumlabel::text FROM pg_enum WHERE oid = id) <> name) FROM pg_type y"
        " JOIN pg_attribute ON attrelid = typrelid WHERE y.oid = ANY ($1::oid[]) AND attnum > 0";

void type_guard_done(TypeGuard *guard) {
        free(guard->composites);
        free(guard->label_ids);
        free(guard->label_names);
        free(guard->snapshot);
        *guard = (TypeGuard){};
}

static void list_composites(TypeGuard *guard, const PrepServer *known) {
        _cleanup_(map_done) Map seen = {};
        Buffer ids = {};

        buffer_putc(&ids, '{');
        FOREACH_ARRAY(t, known->tables, known->n_tables)
                FOREACH_ARRAY(type, t->table->types, t->table->n_types) {
                        if (!user_type_has_fields(type) || type->id == 0 || map_get(&seen, type->id))
                                continue;
                        map_put(&seen, type->id, type);
                        buffer_printf(&ids, "%s%" PRIu64, ids.size > 1 ? "," : "", type->id);
                        guard->n_events += 2 * (uint64_t) type->last_id - type->n_parts;
                }
        buffer_putc(&ids, '}');
        guard->composites = buffer_take_string(&ids);
}

/* An archive gets no updates and deletes, so only its key identifies rows. */
static bool may_identify_by_enum(const PrepTable *t, const Table *table) {
        FOREACH_ARRAY(column, table->columns, table->n_columns)
                if ((column->key > 0 || (table->n_keys == 0 && !t->rule.insert_only)) &&
                    table_find_type(table, column->type))
                        return table_count_types(table, TYPE_ENUM) > 0;
        return false;
}

bool type_guard_is_needed(const PrepTable *t, const Table *table) {
        return table_count_types(table, TYPE_COMPOSITE) + table_count_types(table, TYPE_ROW) > 0 ||
               may_identify_by_enum(t, table);
}

static void list_labels(TypeGuard *guard, const PrepServer *known) {
        _cleanup_(strv_freep) char **names = NULL;
        _cleanup_(map_done) Map seen = {};
        Buffer ids = {};

        buffer_putc(&ids, '{');
        FOREACH_ARRAY(t, known->tables, known->n_tables) {
                size_t n_types = may_identify_by_enum(t, t->table) ? t->table->n_types : 0;

                FOREACH_ARRAY(type, t->table->types, n_types) {
                        if (type->kind != TYPE_ENUM || type->id == 0 || map_get(&seen, type->id))
                                continue;
                        map_put(&seen, type->id, type);
                        FOREACH_ARRAY(label, type->parts, type->n_parts) {
                                buffer_printf(&ids, "%s%" PRIu64, ids.size > 1 ? "," : "", label->id);
                                strv_add(&names, label->name);
                        }
                }
        }
        buffer_putc(&ids, '}');
        guard->label_ids = buffer_take_string(&ids);
        guard->label_names = pg_array_of(names);
}

int type_guard_check(TypeGuard *guard, PgConnection *c, const PrepServer *known, const Transaction *transaction,
                     Error *error) {
        if (!guard->composites) {
                list_composites(guard, known);
                list_labels(guard, known);
        }

        /* A commit is in the WAL a moment before other sessions see it. */
        for (unsigned try = 0; !pg_snapshot_sees(guard->snapshot, transaction); try++) {
                _cleanup_(PQclearp) PGresult *result = NULL;
                int r;

                if (try == 3)
                        return 0;
                r = pg_query_prepared(c, forms_sql,
                                      (const char *[]){guard->composites, guard->label_ids, guard->label_names, NULL},
                                      "read the catalogue", &result, error);
                if (r < 0 || pg_get_u64(result, 0, 1) != guard->n_events || pg_get_bool(result, 0, 2))
                        return MIN(r, 0);
                string_replace(&guard->snapshot, xstrdup(PQgetvalue(result, 0, 0)));
        }
        return 1;
}

/* A use of a type, by a column or by a part of another type. */
typedef struct TypeUse {
        const struct TypeCheck *check; /* NULL if any value fits */
        bool is_array;
} TypeUse;

typedef struct TypeCheck {
        const UserType *type;
        bool fits_nothing;
        Map labels;     /* by the hash of their names */
        TypeUse *parts; /* NULL if any value fits the parts */
} TypeCheck;

struct TypedColumns {
        TypeCheck *checks; /* one for each type of the table */
        size_t n_checks;
        TypeUse *columns;
        size_t n_columns;
};

TypedColumns *typed_columns_free(TypedColumns *columns) {
        if (!columns)
                return NULL;

        FOREACH_ARRAY(check, columns->checks, columns->n_checks) {
                map_done(&check->labels);
                free(check->parts);
        }
        free(columns->checks);
        free(columns->columns);
        return mfree(columns);
}

static TypeUse find_use(const TypedColumns *columns, const Table *table, const char *text) {
        const UserType *type = table_find_type(table, text);
        const TypeCheck *check = type ? &columns->checks[type - table->types] : NULL;

        if (!check || !check->type || !(type->kind == TYPE_ENUM || check->fits_nothing || check->parts))
                return (TypeUse){};
        return (TypeUse){check, strchr(user_type_match(type, text), '[')};
}

static void prepare_check(TypedColumns *columns, const Table *table, const Table *before, size_t i) {
        const UserType *type = &table->types[i];
        TypeCheck *check = &columns->checks[i];

        FOREACH_ARRAY(part, type->parts, type->n_parts) {
                TypeUse use = find_use(columns, table, part->type);

                if (type->kind == TYPE_ENUM)
                        map_put(&check->labels, checksum(part->name, strlen(part->name), 0), part);
                if (!use.check)
                        continue;
                if (!check->parts)
                        check->parts = xnew0(TypeUse, type->n_parts);
                check->parts[part - type->parts] = use;
        }

        /* Nothing tells which fields a composite had before the table's definition first showed it. */
        check->fits_nothing = type->was_altered && !table_type_counterpart(before, type);
        check->type = type;
}

TypedColumns *typed_columns_new(const Table *table, const Table *before) {
        TypedColumns *columns = xnew0(TypedColumns, 1);
        bool any = false;

        *columns = (TypedColumns){xnew0(TypeCheck, table->n_types), table->n_types, xnew0(TypeUse, table->n_columns),
                                  table->n_columns};
        for (size_t i = 0; i < table->n_types; i++)
                prepare_check(columns, table, before, i);
        for (size_t i = 0; i < table->n_columns; i++) {
                columns->columns[i] = find_use(columns, table, table->columns[i].type);
                any = any || columns->columns[i].check;
        }
        return any ? columns : typed_columns_free(columns);
}

/* Reads one element of an array, a composite or a range, up to one of the characters in ENDS. Returns where that is. */
static const char *read_element(const char *p, const char *end, const char *ends, Buffer *ret) {
        for (bool quoted = false; p < end && (quoted || !strchr(ends, *p)); p++)
                if (p + 1 < end && (*p == '\\' || (quoted && *p == '"' && p[1] == '"')))
                        buffer_putc(ret, *++p);
                else if (*p == '"')
                        quoted = !quoted;
                else
                        buffer_putc(ret, *p);
        return p;
}

static bool value_fits(TypeUse use, const char *p, size_t size, uint32_t transaction);

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool array_fits(const TypeCheck *check, const char *p, const char *end, uint32_t transaction) {
        _cleanup_(buffer_done) Buffer element = {};

        /* The bounds, if the array has any, come before the first brace. */
        for (p = memchr(p, '{', (size_t) (end - p)); p && p < end; p++) {
                const char *start = p;

                if (strchr("{},", *p))
                        continue;
                element.size = 0;
                p = read_element(p, end, ",}", &element);
                if (!(p - start == 4 && memcmp(start, "NULL", 4) == 0) &&
                    !value_fits((TypeUse){check}, buffer_string(&element), element.size, transaction))
                        return false;
        }
        return true;
}

/* For (a,b,c) of a composite, [a,b) of a range, and {[a,b),[c,d)} of a multirange. An empty element is NULL.
 * NOLINTNEXTLINE(misc-no-recursion) */
static bool elements_fit(const TypeCheck *check, const char *p, const char *end, uint32_t transaction) {
        bool has_fields = user_type_has_fields(check->type);
        _cleanup_(buffer_done) Buffer element = {};

        while (p < end) {
                if (!strchr("([", *p++))
                        continue;

                for (size_t i = 0; p < end && (i == 0 || p[-1] == ','); i++, p++) {
                        const char *start = p;

                        element.size = 0;
                        p = read_element(p, end, has_fields ? ",)" : ",)]", &element);
                        if (has_fields && i >= check->type->n_parts)
                                return false;
                        if (p > start && !value_fits(check->parts[has_fields ? i : 0], buffer_string(&element),
                                                     element.size, transaction))
                                return false;
                }
        }
        return true;
}

/* A type cannot contain itself. NOLINTNEXTLINE(misc-no-recursion) */
static bool value_fits(TypeUse use, const char *p, size_t size, uint32_t transaction) {
        const TypeCheck *check = use.check;

        if (!check)
                return true;
        if (use.is_array)
                return array_fits(check, p, p + size, transaction);
        if (check->fits_nothing)
                return false;

        if (check->type->kind == TYPE_ENUM) {
                const TypePart *label = map_get(&check->labels, checksum(p, size, 0));

                /* A transaction cannot use a label that it has added itself. Their numbers wrap around. */
                return label && (label->named_by == 0 || (int32_t) ((uint32_t) label->named_by - transaction) < 0);
        }
        if (check->type->kind == TYPE_DOMAIN)
                return value_fits(check->parts[0], p, size, transaction);
        return elements_fit(check->type->kind == TYPE_MULTIRANGE ? check->parts[0].check : check, p, p + size,
                            transaction);
}

bool typed_columns_fit(const TypedColumns *columns, const Change *change, const size_t *from) {
        const Value *const rows[] = {change->before, change->after};

        FOREACH_ARRAY(row, rows, ELEMENTSOF(rows))
                for (size_t i = 0; *row && i < columns->n_columns; i++) {
                        const Value *value = &(*row)[from[i]];

                        if (columns->columns[i].check && value->state == VALUE_PRESENT &&
                            !value_fits(columns->columns[i], value->data, value->size,
                                        (uint32_t) change->transaction->id))
                                return false;
                }
        return true;
}
