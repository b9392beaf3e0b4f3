/* Converts amounts for columns of type money to the format of the destination's lc_monetary. The rest of the driver
 * then treats them like any other value. */

#include "base/strv.h"
#include "sink/postgresql/driver.h"

static int convert_amounts(const PgTable *t, PgMoney *money, Value *rows, size_t n_rows, Error *error) {
        const Value *refused = pg_money_from_amounts(money, rows, n_rows);
        int r;

        if (!refused)
                return 0;

        _cleanup_free_ char *why = xasprintf("does not fit type money, which has %u decimal place%s there",
                                             money->digits, plural(money->digits));
        r = sql_refuse_value(&t->sql, (size_t) (refused - rows) % money->n_columns, refused, why, error);
        error_hint(error, "Give that column there the type numeric, and start the sender again. Or give the database "
                          "the source's lc_monetary, and run hdectl resync.");
        return r;
}

int pg_sink_write_amounts(Sink *sink, SinkTable *table, const Change *change, Error *error) {
        PgTable *t = (PgTable *) table;
        _cleanup_free_ Value *rows = NULL;
        Change converted = *change;
        int r;

        if (!t->money)
                return pg_sink_write(sink, table, change, error);

        rows = xnew0(Value, 2 * t->n_columns);
        if (change->before)
                converted.before = memcpy(rows, change->before, t->n_columns * sizeof *rows);
        if (change->after)
                converted.after = memcpy(rows + t->n_columns, change->after, t->n_columns * sizeof *rows);

        r = convert_amounts(t, t->money, rows, 2, error);
        return r < 0 ? r : pg_sink_write(sink, table, &converted, error);
}

int pg_sink_write_set_amounts(Sink *sink, SinkTable *table, const RowSet *rows, Error *error) {
        PgTable *t = (PgTable *) table;
        _cleanup_(buffer_done) Buffer encoded = {};
        _cleanup_free_ Cursor *cursors = NULL;
        _cleanup_free_ Value *row = NULL;
        RowSet converted = *rows;

        if (!t->money)
                return pg_sink_write_set(sink, table, rows, error);

        row = xnew0(Value, t->n_columns);
        for (size_t i = 0; i < rows->n_rows; i++) {
                Cursor c = rows->rows[i];
                int r;

                row_decode(&c, t->n_columns, row);
                r = convert_amounts(t, t->money, row, 1, error);
                if (r < 0)
                        return r;
                row_encode(row, t->n_columns, &encoded);
        }

        Cursor all = cursor_of(encoded.data, encoded.size);
        converted.rows = cursors = xnew0(Cursor, rows->n_rows);
        FOREACH_ARRAY(cursor, cursors, rows->n_rows) {
                *cursor = all;
                row_decode(&all, t->n_columns, row);
                cursor->end = all.at;
        }
        return pg_sink_write_set(sink, table, &converted, error);
}

int pg_column_fill(PgSink *s, const PgTable *t, const char *type, char **ret, Error *error) {
        const Column *column = &t->sql.table->columns[0];
        _cleanup_(pg_money_freep) PgMoney *money = NULL;
        _cleanup_(PQclearp) PGresult *oid = NULL;
        int r;

        if (!column->fill || !column->has_amounts) {
                *ret = xstrdup(column->fill);
                return 0;
        }

        Value fill = value_of(column->fill, strlen(column->fill));
        r = pg_query_with(s->connection, "SELECT ARRAY[$1::regtype::oid]", (const char *[]){type, NULL},
                          "look for a type", &oid, error);
        if (r >= 0)
                r = pg_money_new(s->connection, PQgetvalue(oid, 0, 0), &money, error);
        if (r >= 0)
                r = convert_amounts(t, money, &fill, 1, error);
        if (r >= 0)
                *ret = xstrndup(fill.data, fill.size);
        return r;
}

/* Returns whether the table's generated column has the source's expression, with money constants that count the same
 * number of the smallest unit. */
static int has_source_constants(PgSink *s, const PgTable *t, const DerivedColumn *column, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_query_with(s->connection,
                          "SELECT FROM pg_attribute JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum"
                          " WHERE attrelid = $1::oid AND attname = $2::text AND attgenerated <> ''"
                          " AND pg_get_expr(adbin, adrelid) = $3::text AND $3::text ~ " PG_MONEY_CONSTANT,
                          (const char *[]){t->oid, column->name, column->expression, NULL}, "look for a column",
                          &result, error);
        return r < 0 ? r : PQntuples(result);
}

int pg_derived_check_currency(PgSink *s, const PgTable *t, const DerivedColumn *column, bool creating, Error *error) {
        _cleanup_(pg_money_freep) PgMoney *money = NULL;
        unsigned digits = column->currency - 1U;
        int r;

        if (column->currency == 0)
                return 0;

        r = pg_money_new(s->connection, "{790}", &money, error);
        if (r < 0 || money->digits == digits)
                return r;

        r = creating ? 1 : has_source_constants(s, t, column, error);
        if (r <= 0)
                return r;

        r = sql_refuse_table(&t->sql, MSG_DESTINATION_TABLE, error,
                             "would compute other amounts than the source in generated column %s: its expression has a "
                             "constant of type money or rounds money, and lc_monetary gives money %u decimal place%s "
                             "at the source and %u there",
                             column->name, digits, plural(digits), money->digits);
        error_hint(error,
                   "Define that column there yourself%s, with an expression for that database's currency, and start "
                   "the sender again. Or give the database the source's lc_monetary, and run hdectl resync.",
                   creating ? " (with its table, if that is missing)" : " anew");
        return r;
}
