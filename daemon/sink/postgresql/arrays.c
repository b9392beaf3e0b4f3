/* Columns of values as text[] parameters, in PostgreSQL's binary form. Integers are big-endian and have 32 bits:
 *
 *   1 (dimensions), 1 (may hold NULLs), the OID of text, the number of elements, 1 (the first index),
 *   then for each element its length, or -1 for NULL, and its bytes. */

#include "db/postgresql/wire.h"
#include "sink/postgresql/driver.h"

#define HEADER_BYTES (5 * sizeof(uint32_t))

static char *put_header(char *p, size_t n_elements) {
        p = wire_store_integer(p, 1, 4);
        p = wire_store_integer(p, 1, 4);
        p = wire_store_integer(p, PG_TYPE_TEXT, 4);
        p = wire_store_integer(p, (int64_t) n_elements, 4);
        return wire_store_integer(p, 1, 4);
}

static char *put_element(char *p, const Value *v) {
        assert(v->state != VALUE_ABSENT);

        if (v->state == VALUE_NULL)
                return wire_store_integer(p, -1, 4);
        p = wire_store_integer(p, v->size, 4);
        return v->size > 0 ? mempcpy(p, v->data, v->size) : p;
}

void pg_arrays_pack(PgSink *s, const RowSet *rows, const SqlParameter *columns, size_t n_columns) {
        size_t width = rows->table->n_columns, total = 0;
        _cleanup_free_ Value *row = xnew0(Value, width);
        _cleanup_free_ size_t *sizes = xnew0(size_t, n_columns);
        _cleanup_free_ char **ends = xnew0(char *, n_columns);
        char *p;

        /* Compute the sizes first, so that all arrays can share one buffer. */
        FOREACH_ARRAY(encoded, rows->rows, rows->n_rows) {
                Cursor c = *encoded;

                row_decode(&c, width, row);
                for (size_t i = 0; i < n_columns; i++)
                        sizes[i] += row[columns[i].column].size;
        }
        for (size_t i = 0; i < n_columns; i++) {
                sizes[i] += HEADER_BYTES + rows->n_rows * sizeof(uint32_t);
                total += sizes[i];
        }

        buffer_reset(&s->data);
        p = buffer_reserve(&s->data, total);
        pg_parameters_reset(&s->parameters, n_columns);
        for (size_t i = 0; i < n_columns; p += sizes[i++]) {
                pg_parameters_add(&s->parameters, PG_TYPE_TEXT_ARRAY, p, sizes[i]);
                ends[i] = put_header(p, rows->n_rows);
        }

        FOREACH_ARRAY(encoded, rows->rows, rows->n_rows) {
                Cursor c = *encoded;

                row_decode(&c, width, row);
                for (size_t i = 0; i < n_columns; i++)
                        ends[i] = put_element(ends[i], &row[columns[i].column]);
        }
}

static int send_check(PgSink *s, PgTable *t, size_t column, Error *error) {
        uint64_t *number = &t->columns[column].check_statement;

        if (!pg_sink_is_prepared(s, *number))
                pg_column_put_check(t, column, pg_sink_sql(s));
        return pg_sink_send(s, number, (PgPending){.expect = EXPECT_FAITHFUL, .table = t, .column = column}, error);
}

int pg_check_set(PgSink *s, PgTable *t, const RowSet *rows, const SqlParameter *column, Error *error) {
        pg_arrays_pack(s, rows, column, 1);
        return send_check(s, t, column->column, error);
}

int pg_check_value(PgSink *s, PgTable *t, const SqlParameter *parameter, Error *error) {
        size_t size = HEADER_BYTES + sizeof(uint32_t) + parameter->value->size;
        char *array;

        buffer_reset(&s->data);
        array = buffer_reserve(&s->data, size);
        put_element(put_header(array, 1), parameter->value);

        pg_parameters_reset(&s->parameters, 1);
        pg_parameters_add(&s->parameters, PG_TYPE_TEXT_ARRAY, array, size);
        return send_check(s, t, parameter->column, error);
}
