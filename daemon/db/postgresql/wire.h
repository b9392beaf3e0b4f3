#pragma once

/* The integers and strings of PostgreSQL's replication protocol and of its binary values. Integers are big-endian,
 * and have from 1 to 8 bytes. */

#include "base/buffer.h"

/* PostgreSQL counts microseconds from the year 2000. */
#define PG_EPOCH_USEC UINT64_C(946684800000000)

/* Returns where it ends. */
static inline char *wire_store_integer(char *p, int64_t value, size_t size) {
        uint64_t bytes = htobe64((uint64_t) value << (64 - 8 * size));

        return (char *) memcpy(p, &bytes, size) + size;
}

static inline void wire_put_integer(Buffer *b, int64_t value, size_t size) {
        wire_store_integer(buffer_reserve(b, size), value, size);
        b->size += size;
}

static inline uint64_t wire_integer(Cursor *c, size_t size) {
        const uint8_t *p = (const uint8_t *) cursor_take(c, size);
        uint64_t v = 0;

        for (size_t i = 0; p && i < size; i++)
                v = v << 8 | p[i];
        return v;
}

static inline const char *wire_string(Cursor *c) {
        const char *s = cursor_take(c, strnlen(c->at, cursor_left(c)) + 1);

        return s ? s : "";
}
