#include "base/buffer.h"

#include <stdio.h>

#include "base/strv.h"

#define BUFFER_KEEP_MAX (8 * MIB)

void buffer_done(Buffer *b) {
        free(b->data);
        *b = (Buffer){};
}

void buffer_grow(Buffer *b, size_t extra) {
        size_t needed;

        if (__builtin_add_overflow(b->size + 1, extra, &needed))
                out_of_memory();
        b->capacity = MAX(needed, b->capacity + b->capacity / 2 + 64);
        b->data = xreallocarray(b->data, b->capacity, 1);
}

void buffer_reset(Buffer *b) {
        if (b->capacity > BUFFER_KEEP_MAX)
                buffer_done(b);
        b->size = 0;
}

void buffer_shift(Buffer *b, size_t size) {
        assert(size <= b->size);

        if (size == b->size) {
                buffer_reset(b);
                return;
        }
        b->size -= size;
        memmove(b->data, b->data + size, b->size);
}

void buffer_put_string(Buffer *b, const char *s) {
        buffer_put_varint(b, s ? strlen(s) + 1 : 0);
        if (s)
                buffer_puts(b, s);
}

void buffer_put_strv(Buffer *b, char *const *list) {
        buffer_put_varint(b, strv_length(list));
        STRV_FOREACH(s, list)
                buffer_put_string(b, *s);
}

void buffer_printf(Buffer *b, const char *format, ...) {
        _cleanup_free_ char *s = NULL;
        va_list ap;

        va_start(ap, format);
        s = xvasprintf(format, ap);
        va_end(ap);
        buffer_puts(b, s);
}

void buffer_put_quoted(Buffer *b, const char *s, char quote) {
        buffer_putc(b, quote);
        for (; *s; s++) {
                if (*s == quote)
                        buffer_putc(b, quote);
                buffer_putc(b, *s);
        }
        buffer_putc(b, quote);
}

const char *buffer_string(Buffer *b) {
        *buffer_reserve(b, 0) = 0;
        return b->data;
}

char *buffer_take_string(Buffer *b) {
        buffer_string(b);
        return TAKE_STRUCT(*b).data;
}

size_t cursor_count(Cursor *c) {
        uint64_t n = cursor_varint(c);

        if (n <= cursor_left(c))
                return n;
        c->bad = true;
        return 0;
}

char *cursor_string(Cursor *c) {
        uint64_t size = cursor_varint(c);
        const char *p = size > 0 ? cursor_take(c, size - 1) : NULL;

        return p ? xstrndup(p, size - 1) : NULL;
}

char *cursor_required_string(Cursor *c) {
        char *s = cursor_string(c);

        if (s)
                return s;
        c->bad = true;
        return xstrndup("", 0);
}

char **cursor_strv(Cursor *c) {
        size_t n = cursor_count(c);
        char **list = n > 0 ? xnew0(char *, n + 1) : NULL;

        for (size_t i = 0; i < n; i++)
                list[i] = cursor_required_string(c);
        return list;
}
