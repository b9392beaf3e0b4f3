/* How statements name a column's type and compare its value. values.c says how values are stored. */

#include "base/strv.h"
#include "sink/sqlite/driver.h"

static const char *column_type(const Column *column) {
        switch (column->kind) {
        case KIND_BOOLEAN:
        case KIND_INTEGER:
                return "INTEGER";
        case KIND_FLOAT:
                return "REAL";
        case KIND_DECIMAL:
                return decimal_type_fits_a_number(column->details) ? "NUMERIC" : SQLITE_DECIMAL_TYPE;
        case KIND_BYTES:
                return "BLOB";
        default:
                return "TEXT";
        }
}

/* The operand of a decimal is the nearest double. SQLite parses a few literals as the neighbouring double, and a
 * query with such a literal finds the row only if the column has that same double. So store what SQLite would parse.
 * For magnitudes far from 1 its parsing may be less accurate, and the operand is stored as it is. */
static void put_value(const SqlTable *t, size_t column, const char *operand, Buffer *b) {
        if (!decimal_is_numeric(&t->table->columns[column], ((const SqliteTable *) t)->affinities[column])) {
                buffer_puts(b, operand);
                return;
        }
        buffer_printf(b,
                      "CASE WHEN typeof(%s) <> 'real' THEN %s WHEN abs(%s) BETWEEN 1e-15 AND 1e15"
                      " THEN CAST(printf('%%!.15g', %s) AS REAL) ELSE %s END",
                      operand, operand, operand, operand, operand);
}

/* Compares in the column's own collation, so that its index is used. That collation may treat two of the source's
 * keys as equal, so text is compared in binary too. */
static void put_match(const SqlTable *t, size_t column, const char *operand, Buffer *b) {
        Affinity affinity = ((const SqliteTable *) t)->affinities[column];
        const Column *c = &t->table->columns[column];

        buffer_puts(b, "t.");
        sql_put_name(b, c->name);

        /* Another program, or another version of SQLite, may have stored the nearest double. */
        if (decimal_is_numeric(c, affinity)) {
                buffer_printf(b, " IN (%s, ", operand);
                put_value(t, column, operand, b);
                buffer_putc(b, ')');
                return;
        }

        buffer_printf(b, " = %s", operand);
        if (c->kind != KIND_DECIMAL && !streq(column_type(c), "TEXT"))
                return;

        buffer_puts(b, " AND t.");
        sql_put_name(b, c->name);
        buffer_printf(b, " = %s COLLATE BINARY", operand);
}

static void finalize_statement(SqlStatement *statement) {
        sqlite3_finalize(statement->handle);
}

/* OR ABORT overrides a table's own ON CONFLICT REPLACE or IGNORE. */
const SqlDialect sqlite_dialect = {
        .insert = "INSERT OR ABORT INTO",
        .overriding = "",
        .update = "UPDATE OR ABORT",
        .is_null = "IS NULL",
        .compare_names = sqlite3_stricmp,
        .column_type = column_type,
        .put_value = put_value,
        .put_match = put_match,
        .forget = finalize_statement,
};
