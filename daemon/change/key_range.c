#include "change/key_range.h"

#include <stdio.h>

#include "base/strv.h"
#include "base/text.h"
#include "change/value_text.h"

bool column_can_be_split(const Column *column) {
        return column->kind == KIND_INTEGER || column->kind == KIND_TEXT || column->details.is_uuid;
}

/* Only the usual spelling counts, without a plus sign or leading zeros. */
static bool is_integer(const char *text) {
        ShortText again;

        (void) snprintf(again.s, sizeof again.s, "%lld", strtoll(text, NULL, 10));
        return streq(text, again.s);
}

static bool is_uuid(const char *text) {
        static const char pattern[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

        for (size_t i = 0; i < sizeof pattern; i++)
                if (pattern[i] == 'x' ? hex_digit(text[i]) < 0 : text[i] != pattern[i])
                        return false;
        return true;
}

static bool bound_fits(const Column *column, const char *bound) {
        if (!bound)
                return true;
        if (column->kind == KIND_INTEGER)
                return is_integer(bound);
        return column->details.is_uuid ? is_uuid(bound) : utf8_is_valid(bound, strlen(bound));
}

int key_range_find_column(const KeyRange *range, const Table *table) {
        int i = range->column ? table_find_column(table, range->column) : -1;

        if (i < 0 || !column_can_be_split(&table->columns[i]))
                return -1;
        return bound_fits(&table->columns[i], range->low) && bound_fits(&table->columns[i], range->high) ? i : -1;
}

static int compare_bytes(const Value *value, const char *bound, size_t size) {
        int order = value->size > 0 ? memcmp(value->data, bound, MIN(value->size, size)) : 0;

        return order != 0 ? (order > 0) - (order < 0) : (value->size > size) - (value->size < size);
}

/* Of two integers with the same sign, the one with more digits is further from zero. */
static int compare_integers(const Value *value, const char *bound, size_t size) {
        bool negative = value->size > 0 && value->data[0] == '-';

        if (negative != (bound[0] == '-'))
                return negative ? -1 : 1;

        int order = value->size == size ? compare_bytes(value, bound, size) : value->size > size ? 1 : -1;
        return negative ? -order : order;
}

int key_range_compare(const Column *column, const Value *value, const char *bound) {
        if (value->state != VALUE_PRESENT)
                return -1;
        return column->kind == KIND_INTEGER ? compare_integers(value, bound, strlen(bound))
                                            : compare_bytes(value, bound, strlen(bound));
}

bool key_range_contains(const KeyRange *range, const Column *column, const Value *value) {
        return key_range_is_whole(range) || ((!range->low || key_range_compare(column, value, range->low) >= 0) &&
                                             (!range->high || key_range_compare(column, value, range->high) < 0));
}

static void put_comparison(const char *operand, const char *sign, const char *bound, const char *suffix, Buffer *b) {
        buffer_printf(b, "%s %s ", operand, sign);
        buffer_put_quoted(b, bound, '\'');
        buffer_puts(b, suffix);
}

void key_range_put_sql(const KeyRange *range, const char *operand, bool nullable, const char *not_less,
                       const char *less, const char *suffix, Buffer *b) {
        buffer_putc(b, '(');
        if (range->low)
                put_comparison(operand, not_less, range->low, suffix, b);
        if (range->low && range->high)
                buffer_puts(b, " AND ");
        if (range->high)
                put_comparison(operand, less, range->high, suffix, b);
        if (!range->low && nullable)
                buffer_printf(b, " OR %s IS NULL", operand);
        buffer_putc(b, ')');
}
