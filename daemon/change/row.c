#include "change/row.h"

#include "base/text.h"

#define SHOWN_VALUE_MAX 80
#define SHOWN_COLUMNS_MAX 32

void row_encode(const Value *row, size_t n_values, Buffer *out) {
        for (size_t i = 0; i < n_values; i++)
                value_encode(&row[i], out);
}

void row_decode(Cursor *c, size_t n_values, Value *ret) {
        for (size_t i = 0; i < n_values; i++)
                ret[i] = value_decode(c);
}

int row_find_absent(const Value *row, size_t n_values) {
        for (size_t i = 0; i < n_values; i++)
                if (row[i].state == VALUE_ABSENT)
                        return (int) i;
        return -1;
}

bool row_keys_equal(const Table *table, const Value *a, const Value *b) {
        for (size_t i = 0; i < table->n_columns; i++)
                if (table->columns[i].key > 0 && !value_equal(&a[i], &b[i]))
                        return false;
        return true;
}

char *row_describe_key(const Table *table, const Value *row) {
        _cleanup_(buffer_done) Buffer names = {}, values = {};
        size_t n = 0;

        for (size_t i = 0; i < table->n_columns && n < SHOWN_COLUMNS_MAX; i++) {
                const char *separator = n > 0 ? ", " : "";

                if (table->n_keys > 0 && table->columns[i].key == 0)
                        continue;
                n++;

                buffer_printf(&names, "%s%s", separator, table->columns[i].name);
                buffer_puts(&values, separator);
                if (row[i].state != VALUE_PRESENT) {
                        buffer_puts(&values, row[i].state == VALUE_NULL ? "NULL" : "?");
                        continue;
                }
                text_put_printable(&values, row[i].data, MIN(row[i].size, SHOWN_VALUE_MAX));
                if (row[i].size > SHOWN_VALUE_MAX)
                        buffer_puts(&values, "...");
        }
        return xasprintf("(%s) = (%s)", buffer_string(&names), buffer_string(&values));
}
