#pragma once

/* The integers and strings of PostgreSQL's replication protocol. */

#include "base/buffer.h"

/* PostgreSQL counts microseconds from the year 2000. */
#define PG_EPOCH_USEC UINT64_C(946684800000000)

static inline uint64_t wire_integer(Cursor *c, size_t size) {
        const uint8_t *p = (const uint8_t *) cursor_take(c, size);
        uint64_t v = 0;

        for (size_t i = 0; p && i < size; i++)
                v = v << 8 | p[i];
        return v;
}

static inline void wire_put_u64(Buffer *b, uint64_t v) {
        buffer_put_u64(b, __builtin_bswap64(v));
}

static inline const char *wire_string(Cursor *c) {
        const char *s = cursor_take(c, strnlen(c->at, cursor_left(c)) + 1);

        return s ? s : "";
}
