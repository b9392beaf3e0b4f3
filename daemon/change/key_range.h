#pragma once

/* A part of a table's rows, chosen by the values of one column. The source, the destination and hde must agree exactly
 * on which rows are in a range. So integers are ordered as numbers, and texts and uuids by their UTF-8 bytes, whatever
 * the column's collation. */

#include "change/row.h"

#define KEY_BOUND_BYTES_MAX 64

/* The rows with low <= value < high. A NULL bound is open. Rows whose value is NULL belong to the range that has no low
 * bound. A range without bounds has all rows, and needs no column. */
typedef struct KeyRange {
        const char *column;
        const char *low, *high;
} KeyRange;

/* RANGE may be NULL. */
static inline bool key_range_is_whole(const KeyRange *range) {
        return !range || (!range->low && !range->high);
}

bool column_can_be_split(const Column *column);

/* The index of RANGE's column in TABLE. Returns -1 if there is no such column, if it cannot be split, or if a bound is
 * not one of its values. */
int key_range_find_column(const KeyRange *range, const Table *table);

/* Returns a negative number, 0 or a positive number if VALUE sorts before, with or after BOUND. NULL sorts first. */
int key_range_compare(const Column *column, const Value *value, const char *bound);
bool key_range_contains(const KeyRange *range, const Column *column, const Value *value);

/* Appends the SQL condition that OPERAND is in RANGE, which must have a bound. SUFFIX follows each quoted bound.
 * NULLABLE may be false if the operand is never NULL. NOT_LESS and LESS are the spellings of >= and <. */
void key_range_put_sql(const KeyRange *range, const char *operand, bool nullable, const char *not_less,
                       const char *less, const char *suffix, Buffer *b);
