#pragma once

/* A Buffer collects bytes, and a Cursor decodes them. Fixed-size integers are little-endian. A varint has seven bits in
 * each byte, lowest first. A string is a varint of its length plus one (zero for NULL), followed by its bytes. */

#include <endian.h>

#include "base/alloc.h"

typedef struct Buffer {
        char *data;
        size_t size;
        size_t capacity;
} Buffer;

void buffer_done(Buffer *b);
void buffer_grow(Buffer *b, size_t extra);
/* Empties the buffer, and frees its memory if a very large value has made it grow. */
void buffer_reset(Buffer *b);
/* Drops the first SIZE bytes. */
void buffer_shift(Buffer *b, size_t size);

/* Makes room for EXTRA more bytes and a NUL, and returns a pointer to that room. Does not change b->size. */
static inline char *buffer_reserve(Buffer *b, size_t extra) {
        if (!b->data || b->capacity - b->size <= extra)
                buffer_grow(b, extra);
        return b->data + b->size;
}

static inline void buffer_put(Buffer *b, const void *data, size_t size) {
        if (size == 0)
                return;
        memcpy(buffer_reserve(b, size), data, size);
        b->size += size;
}

static inline void buffer_putc(Buffer *b, char c) {
        *buffer_reserve(b, 1) = c;
        b->size++;
}

static inline void buffer_puts(Buffer *b, const char *s) {
        buffer_put(b, s, strlen(s));
}

static inline void buffer_put_varint(Buffer *b, uint64_t v) {
        char *p = buffer_reserve(b, 10);

        for (; v >= 0x80; v >>= 7)
                *p++ = (char) (v | 0x80);
        *p++ = (char) v;
        b->size = (size_t) (p - b->data);
}

static inline void store_u64(void *p, uint64_t v) {
        v = htole64(v);
        memcpy(p, &v, sizeof v);
}

static inline uint64_t load_u64(const void *p) {
        uint64_t v;

        memcpy(&v, p, sizeof v);
        return le64toh(v);
}

static inline void buffer_put_u64(Buffer *b, uint64_t v) {
        store_u64(buffer_reserve(b, 8), v);
        b->size += 8;
}

void buffer_put_string(Buffer *b, const char *s);
void buffer_put_strv(Buffer *b, char *const *list);
void buffer_printf(Buffer *b, const char *format, ...) _printf_(2, 3);
/* Puts S between two QUOTEs and doubles each one inside, as SQL does. */
void buffer_put_quoted(Buffer *b, const char *s, char quote);

/* Returns the contents as a NUL-terminated string, which is valid until the buffer is next changed. */
const char *buffer_string(Buffer *b);
/* Like buffer_string(), but the caller owns the string and the buffer is left empty. */
char *buffer_take_string(Buffer *b);

/* Reading past the end gives zeros and sets `bad`, so a decoder checks once, when it is done. */
typedef struct Cursor {
        const char *at;
        const char *end;
        bool bad;
} Cursor;

static inline Cursor cursor_of(const void *data, size_t size) {
        return (Cursor){.at = data, .end = data ? (const char *) data + size : NULL};
}

static inline size_t cursor_left(const Cursor *c) {
        return (size_t) (c->end - c->at);
}

/* NULL if fewer than SIZE bytes are left. */
static inline const char *cursor_take(Cursor *c, uint64_t size) {
        const char *p = c->at;

        if (size > cursor_left(c) || !p) {
                c->bad = true;
                c->at = c->end;
                return NULL;
        }
        c->at += size;
        return p;
}

static inline uint8_t cursor_u8(Cursor *c) {
        const char *p = cursor_take(c, 1);

        return p ? (uint8_t) *p : 0;
}

static inline uint64_t cursor_u64(Cursor *c) {
        const char *p = cursor_take(c, 8);

        return p ? load_u64(p) : 0;
}

static inline uint64_t cursor_varint(Cursor *c) {
        uint64_t v = 0;

        for (unsigned shift = 0; shift < 64; shift += 7) {
                uint8_t byte = cursor_u8(c);

                v |= (uint64_t) (byte & 0x7f) << shift;
                if (byte < 0x80)
                        return v;
        }
        c->bad = true;
        return 0;
}

/* Reads a varint that counts items of at least one byte each. A count larger than the remaining input marks the cursor
 * bad, so that corrupt input cannot cause a huge allocation. */
size_t cursor_count(Cursor *c);
char *cursor_string(Cursor *c);          /* a copy, or NULL */
char *cursor_required_string(Cursor *c); /* a copy; NULL counts as bad and gives "" */
char **cursor_strv(Cursor *c);
