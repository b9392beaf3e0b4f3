/* The SQL that converts a column's value, compares it, and checks that the column would not alter it. */

#include "sink/postgresql/driver.h"

/* The value that the column would hold after storing the operand. */
static char *as_stored(const PgColumn *c, const char *operand) {
        return xasprintf("%s::%s::%s", operand, c->base, c->type);
}

/* Follows an expression for the column's printed value, and completes the condition that this value is equivalent to
 * the operand. */
static void put_is_like(const PgColumn *c, const char *operand, Buffer *b) {
        if (c->equivalence == SAME_NUMBER)
                buffer_printf(b, "::numeric = %s::numeric", operand);
        else if (c->equivalence == SAME_UNPADDED)
                buffer_printf(b, "::bpchar COLLATE \"C\" = %s::bpchar", operand);
        else
                buffer_printf(b, " COLLATE \"C\" = %s", operand);
}

/* Writes the condition that VALUE, which has the column's type, prints as the operand does. Unlike a cast, concat()
 * uses the type's output function. Printing with the empty search path is slow, so it is tried second. */
static void put_prints_like(const PgTable *t, const PgColumn *c, const char *value, const char *operand, Buffer *b) {
        buffer_printf(b, "(pg_catalog.concat(%s)", value);
        put_is_like(c, operand, b);
        if (pg_type_may_print_names(c->type)) {
                buffer_puts(b, " OR ");
                pg_put_printed_with_empty_path(b, value, t->user_path);
                put_is_like(c, operand, b);
        }
        buffer_putc(b, ')');
}

void pg_column_put_check(const PgTable *t, size_t column, Buffer *b) {
        const PgColumn *c = &t->columns[column];
        _cleanup_free_ char *stored = as_stored(c, "v");

        buffer_puts(b, "SELECT v FROM pg_catalog.unnest($1) v WHERE CASE WHEN v IS NOT NULL THEN NOT ");
        put_prints_like(t, c, stored, "v", b);
        buffer_puts(b, " END LIMIT 1");
}

static void put_value(const SqlTable *t, size_t column, const char *operand, Buffer *b) {
        buffer_printf(b, "%s::%s", operand, ((const PgTable *) t)->columns[column].base);
}

static void put_match(const SqlTable *t, size_t column, const char *operand, Buffer *b) {
        const PgColumn *c = &((const PgTable *) t)->columns[column];
        bool keyed = t->table->n_keys > 0;
        _cleanup_(buffer_done) Buffer name = {};

        buffer_puts(&name, "t.");
        pg_put_name(&name, t->table->columns[column].name);

        if (c->equality && (keyed || !c->container)) {
                buffer_printf(b, "%s%s%s %s ", buffer_string(&name), c->domain ? "::" : "", c->domain ? c->base : "",
                              c->equality);
                put_value(t, column, operand, b);
        } else
                buffer_printf(b, "%s IS DISTINCT FROM NULL", buffer_string(&name));

        /* Without a key, the values must also have the same text: 1.0 does not match 1.00. */
        if (!keyed || !c->equality) {
                _cleanup_free_ char *stored = as_stored(c, operand);

                buffer_printf(b, " AND pg_catalog.concat(%s) COLLATE \"C\" = pg_catalog.concat(%s)",
                              buffer_string(&name), stored);
        }
        /* A different type may treat two of the source's keys as equal, as integer does with the texts 1 and 01. */
        if (keyed && c->retyped && c->check == CHECK_ALWAYS) {
                buffer_puts(b, " AND ");
                put_prints_like((const PgTable *) t, c, buffer_string(&name), operand, b);
        }
}

static const char *column_type(const Column *column) {
        return column->type;
}

const SqlDialect pg_dialect = {
        .insert = "INSERT INTO",
        .overriding = "OVERRIDING SYSTEM VALUE",
        .update = "UPDATE",
        /* IS NULL would also be true of a composite whose fields are all NULL. */
        .is_null = "IS NOT DISTINCT FROM NULL",
        .operator_schema = "pg_catalog",
        .derives = true,
        .compare_names = strcmp,
        .column_type = column_type,
        .put_value = put_value,
        .put_match = put_match,
};
