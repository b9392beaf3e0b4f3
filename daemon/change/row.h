#pragma once

/* A row is an array of values, one for each column of its table. Values borrow their bytes, which have no NUL after
 * them. Encoded, a value is a varint (0 for NULL, 1 for absent, else its length plus 2) and then its bytes. */

#include "change/table.h"

typedef enum ValueState {
        VALUE_NULL,
        /* Not in the WAL: a large value that an update did not change, or a non-key column of an old row. */
        VALUE_ABSENT,
        VALUE_PRESENT,
} ValueState;

typedef struct Value {
        const char *data;
        uint32_t size;
        ValueState state;
} Value;

static inline Value value_of(const char *data, size_t size) {
        return (Value){.data = data, .size = (uint32_t) size, .state = VALUE_PRESENT};
}

/* Whether both values have the same state and identical text. */
static inline bool value_equal(const Value *a, const Value *b) {
        return a->state == b->state &&
               (a->state != VALUE_PRESENT || (a->size == b->size && memcmp(a->data, b->data, a->size) == 0));
}

static inline void value_encode(const Value *v, Buffer *out) {
        buffer_put_varint(out, v->state == VALUE_PRESENT ? (uint64_t) v->size + VALUE_PRESENT : v->state);
        if (v->state == VALUE_PRESENT)
                buffer_put(out, v->data, v->size);
}

static inline Value value_decode(Cursor *c) {
        uint64_t tag = cursor_varint(c);
        const char *data;

        if (tag < VALUE_PRESENT)
                return (Value){.state = (ValueState) tag};
        data = cursor_take(c, tag - VALUE_PRESENT);
        return data ? value_of(data, tag - VALUE_PRESENT) : (Value){};
}

void row_encode(const Value *row, size_t n_values, Buffer *out);
void row_decode(Cursor *c, size_t n_values, Value *ret);

/* The index of the first absent value, or -1. */
int row_find_absent(const Value *row, size_t n_values);
bool row_keys_equal(const Table *table, const Value *a, const Value *b);
/* "(id, day) = (1, 2026-02-03)", of all columns if there is no key; long values are shortened. */
char *row_describe_key(const Table *table, const Value *row);
