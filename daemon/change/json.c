#include "change/json.h"

#include <stdio.h>

#include "change/value_text.h"

#define YEAR_DIGITS_MAX 9

/* Returns the character at P if it must be escaped, and -1 otherwise. JSON requires escapes only below U+0020, but some
 * readers also break lines at U+0085, U+2028 and U+2029. */
static int character_to_escape(const uint8_t *p, size_t size, size_t *ret_size) {
        *ret_size = p[0] == 0xe2 ? 3 : p[0] == 0xc2 ? 2 : 1;

        if (p[0] == 0xc2)
                return size >= 2 && p[1] == 0x85 ? 0x85 : -1;
        if (p[0] == 0xe2)
                return size >= 3 && p[1] == 0x80 && (p[2] == 0xa8 || p[2] == 0xa9) ? 0x2000 + (p[2] & 0x3f) : -1;
        return p[0];
}

static void put_escape(Buffer *out, int c) {
        static const char letters[] = {['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};

        buffer_putc(out, '\\');
        if ((size_t) c < sizeof letters && letters[c]) {
                buffer_putc(out, letters[c]);
                return;
        }
        buffer_putc(out, 'u');
        for (int shift = 12; shift >= 0; shift -= 4)
                buffer_putc(out, "0123456789abcdef"[c >> shift & 0xf]);
}

static void put_escaped(Buffer *out, const char *s, size_t size) {
        static const bool suspect[256] = {
                [0 ... 0x1f] = true, ['"'] = true, ['\\'] = true, [0xc2] = true, [0xe2] = true};
        const uint8_t *p = (const uint8_t *) s;
        size_t done = 0, n;

        for (size_t i = 0; i < size; i++) {
                int c = suspect[p[i]] ? character_to_escape(p + i, size - i, &n) : -1;

                if (c < 0)
                        continue;
                buffer_put(out, s + done, i - done);
                put_escape(out, c);
                done = i + n;
                i = done - 1;
        }
        if (done < size)
                buffer_put(out, s + done, size - done);
}

void json_put_text(Buffer *out, const char *s, size_t size) {
        buffer_putc(out, '"');
        put_escaped(out, s, size);
        buffer_putc(out, '"');
}

void json_put_string(Buffer *out, const char *s) {
        if (s)
                json_put_text(out, s, strlen(s));
        else
                buffer_puts(out, "null");
}

void json_put_unsigned(Buffer *out, uint64_t number) {
        char digits[20], *p = digits + sizeof digits;

        do
                *--p = (char) ('0' + number % 10);
        while (number /= 10);
        buffer_put(out, p, (size_t) (digits + sizeof digits - p));
}

static bool take_one_of(Cursor *c, char a, char b) {
        if (cursor_left(c) == 0 || (*c->at != a && *c->at != b))
                return false;
        c->at++;
        return true;
}

static size_t take_digits(Cursor *c) {
        size_t n = 0;

        for (; cursor_left(c) > 0 && *c->at >= '0' && *c->at <= '9'; c->at++)
                n++;
        return n;
}

static bool take_suffix(Cursor *c, const char *suffix) {
        size_t size = strlen(suffix);

        if (cursor_left(c) < size || memcmp(c->end - size, suffix, size) != 0)
                return false;
        c->end -= size;
        return true;
}

/* put_boolean(), put_number(), put_base64() and put_date_and_time() write nothing and return false if the text is not
 * of their kind. */
static bool put_boolean(Buffer *out, const Value *v) {
        if (v->size != 1 || (v->data[0] != 't' && v->data[0] != 'f'))
                return false;
        buffer_puts(out, v->data[0] == 't' ? "true" : "false");
        return true;
}

static bool put_number(Buffer *out, const Value *v, bool is_float) {
        Cursor c = cursor_of(v->data, v->size);
        bool whole;

        (void) take_one_of(&c, '-', '-');
        if (!take_one_of(&c, '0', '0') && take_digits(&c) == 0)
                return false;
        whole = cursor_left(&c) == 0;
        if (take_one_of(&c, '.', '.') && take_digits(&c) == 0)
                return false;
        if (take_one_of(&c, 'e', 'E')) {
                (void) take_one_of(&c, '+', '-');
                if (take_digits(&c) == 0)
                        return false;
        }
        if (cursor_left(&c) > 0)
                return false;

        buffer_put(out, v->data, v->size);
        /* Add a fraction, because many readers parse -0 as an integer and lose its sign. */
        if (is_float && whole)
                buffer_puts(out, ".0");
        return true;
}

static bool put_base64(Buffer *out, const Value *v) {
        static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
        char *p;

        if (!value_looks_like_bytes(v))
                return false;

        p = buffer_reserve(out, ((size_t) v->size / 6 + 1) * 4 + 2);
        *p++ = '"';
        for (size_t i = 2; i < v->size; i += 6) {
                size_t n_digits = MIN(v->size - i, (size_t) 6);
                uint32_t bits = 0;

                for (size_t j = 0; j < 6; j++) {
                        int digit = j < n_digits ? hex_digit(v->data[i + j]) : 0;

                        if (digit < 0)
                                return false;
                        bits = bits << 4 | (uint32_t) digit;
                }
                for (size_t j = 0; j < 4; j++)
                        *p++ = (char) (j <= n_digits / 2 ? alphabet[bits >> (18 - 6 * j) & 0x3f] : '=');
        }
        *p++ = '"';
        out->size = (size_t) (p - out->data);
        return true;
}

/* ISO 8601 calls 1 BC the year 0, and gives a sign to years before that and after 9999. */
static void put_year(Buffer *out, const char *digits, size_t n_digits, bool before_christ) {
        char text[YEAR_DIGITS_MAX + 8];
        int year = 0;

        if (!before_christ) {
                if (n_digits > 4)
                        buffer_putc(out, '+');
                buffer_put(out, digits, n_digits);
                return;
        }

        for (size_t i = 0; i < n_digits; i++)
                year = year * 10 + (digits[i] - '0');
        (void) snprintf(text, sizeof text, "%s%04d", year > 1 ? "-" : "", year - 1);
        buffer_puts(out, text);
}

static bool put_date_and_time(Buffer *out, const Value *v) {
        Cursor c = cursor_of(v->data, v->size);
        bool before_christ = take_suffix(&c, " BC"), utc = take_suffix(&c, "+00");
        size_t n_digits = take_digits(&c);
        const char *month_and_day = cursor_take(&c, strlen("-02-03"));
        bool has_time = take_one_of(&c, ' ', ' ');

        if (n_digits < 4 || n_digits > YEAR_DIGITS_MAX || !month_and_day || (!has_time && cursor_left(&c) > 0))
                return false;

        buffer_putc(out, '"');
        put_year(out, v->data, n_digits, before_christ);
        put_escaped(out, month_and_day, strlen("-02-03"));
        if (has_time)
                buffer_putc(out, 'T');
        put_escaped(out, c.at, cursor_left(&c));
        buffer_puts(out, utc ? "Z\"" : "\"");
        return true;
}

static bool put_converted(Buffer *out, ValueKind kind, const Value *v) {
        switch (kind) {
        case KIND_BOOLEAN:
                return put_boolean(out, v);
        case KIND_INTEGER:
        case KIND_FLOAT:
                return put_number(out, v, kind == KIND_FLOAT);
        case KIND_BYTES:
                return put_base64(out, v);
        case KIND_DATE:
        case KIND_TIMESTAMP:
        case KIND_TIMESTAMPTZ:
                return put_date_and_time(out, v);
        default:
                return false;
        }
}

void json_put_value(Buffer *out, ValueKind kind, const Value *value) {
        assert(value->state != VALUE_ABSENT);

        if (value->state == VALUE_NULL)
                buffer_puts(out, "null");
        else if (!put_converted(out, kind, value))
                json_put_text(out, value->data, value->size);
}
