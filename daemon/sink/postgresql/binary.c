#include "sink/postgresql/binary.h"

#include <errno.h>

#include "base/clock.h"
#include "base/strv.h"
#include "change/value_text.h"
#include "db/postgresql/wire.h"

#define NUMERIC_DIGITS_MAX 1000
#define NUMERIC_NEGATIVE 0x4000
#define JSONB_VERSION 1

static bool put_fixed(Buffer *out, int64_t value, size_t size) {
        wire_put_integer(out, (int64_t) size, 4);
        wire_put_integer(out, value, size);
        return true;
}

/* Parses N digits, at most 18. Returns -1 if any character is not a digit. */
static int64_t digits(const char *p, size_t n) {
        int64_t number = 0;

        for (; n > 0; n--, p++) {
                if (*p < '0' || *p > '9')
                        return -1;
                number = 10 * number + (*p - '0');
        }
        return number;
}

static bool encode_text(const Value *v, Buffer *out) {
        wire_put_integer(out, v->size, 4);
        buffer_put(out, v->data, v->size);
        return true;
}

static bool encode_jsonb(const Value *v, Buffer *out) {
        wire_put_integer(out, v->size + 1, 4);
        buffer_putc(out, JSONB_VERSION);
        buffer_put(out, v->data, v->size);
        return true;
}

static bool encode_boolean(const Value *v, Buffer *out) {
        return (value_is(v, "t") || value_is(v, "f")) && put_fixed(out, v->data[0] == 't', 1);
}

static bool encode_integer(const Value *v, Buffer *out, size_t size) {
        bool negative = v->size > 0 && v->data[0] == '-';
        size_t n = v->size - negative;

        if (n == 0 || n > 19)
                return false;

        int64_t tens = digits(v->data + negative, n - 1), ones = digits(v->data + v->size - 1, 1);
        uint64_t number = 10 * (uint64_t) tens + (uint64_t) ones;

        return tens >= 0 && ones >= 0 && number < (UINT64_C(1) << (8 * size - 1)) + negative &&
               put_fixed(out, (int64_t) (negative ? -number : number), size);
}

static bool encode_int2(const Value *v, Buffer *out) {
        return encode_integer(v, out, 2);
}

static bool encode_int4(const Value *v, Buffer *out) {
        return encode_integer(v, out, 4);
}

static bool encode_int8(const Value *v, Buffer *out) {
        return encode_integer(v, out, 8);
}

static bool encode_float(const Value *v, Buffer *out, size_t size) {
        char text[32], *end;
        union {
                float single;
                double full;
                int32_t single_bits;
                int64_t full_bits;
        } number;

        if (v->size == 0 || v->size >= sizeof text)
                return false;
        *(char *) mempcpy(text, v->data, v->size) = 0;
        if (strspn(text, "0123456789.e+-") < v->size)
                return false;

        errno = 0;
        if (size == sizeof(float))
                number.single = strtof(text, &end);
        else
                number.full = strtod(text, &end);
        return errno == 0 && !*end &&
               put_fixed(out, size == sizeof(float) ? number.single_bits : number.full_bits, size);
}

static bool encode_float4(const Value *v, Buffer *out) {
        return encode_float(v, out, sizeof(float));
}

static bool encode_float8(const Value *v, Buffer *out) {
        return encode_float(v, out, sizeof(double));
}

/* A numeric is a list of 16-bit fields: the number of groups, the power of 10,000 of the first group, the sign, the
 * number of decimals, and then the groups, of four digits each. */
static bool encode_numeric(const Value *v, Buffer *out) {
        if (v->size == 0 || v->size > NUMERIC_DIGITS_MAX)
                return false;

        bool negative = v->data[0] == '-';
        const char *p = v->data + negative, *end = v->data + v->size, *point = memchr(p, '.', (size_t) (end - p));
        int64_t n_whole = (point ? point : end) - p, n_decimals = point ? end - point - 1 : 0;
        int64_t n_whole_groups = (n_whole + 3) / 4, n_groups = n_whole_groups + (n_decimals + 3) / 4;

        if (n_whole == 0)
                return false;

        wire_put_integer(out, 2 * (4 + n_groups), 4);
        wire_put_integer(out, n_groups, 2);
        wire_put_integer(out, n_whole_groups - 1, 2);
        wire_put_integer(out, negative ? NUMERIC_NEGATIVE : 0, 2);
        wire_put_integer(out, n_decimals, 2);

        for (int64_t i = 0; i < n_groups; i++) {
                size_t n = i == 0 ? (size_t) (n_whole - 1) % 4 + 1 : 4, n_there;
                int64_t group;

                p += p == point;
                n_there = MIN(n, (size_t) (end - p));
                group = digits(p, n_there);
                if (group < 0)
                        return false;
                for (p += n_there; n_there < n; n_there++)
                        group *= 10;
                wire_put_integer(out, group, 2);
        }
        return true;
}

static bool put_unhexed(Buffer *out, const char *p, size_t n_bytes) {
        if (!hex_decode(p, n_bytes, buffer_reserve(out, n_bytes)))
                return false;
        out->size += n_bytes;
        return true;
}

static bool encode_bytea(const Value *v, Buffer *out) {
        if (!value_looks_like_bytes(v))
                return false;
        wire_put_integer(out, v->size / 2 - 1, 4);
        return put_unhexed(out, v->data + 2, v->size / 2 - 1);
}

static bool encode_uuid(const Value *v, Buffer *out) {
        static const size_t group_bytes[] = {4, 2, 2, 2, 6};
        const char *p = v->data;

        if (v->size != 36)
                return false;

        wire_put_integer(out, 16, 4);
        for (size_t i = 0; i < ELEMENTSOF(group_bytes); p += 2 * group_bytes[i++])
                if ((i > 0 && *p++ != '-') || !put_unhexed(out, p, group_bytes[i]))
                        return false;
        return true;
}

/* Converts ten characters such as 2026-02-03 to days since 2000-01-01. */
static bool parse_day(const char *p, int64_t *ret) {
        int64_t year = digits(p, 4);

        return p[4] == '-' && p[7] == '-' && year >= 1 && day_number(year, digits(p + 5, 2), digits(p + 8, 2), ret);
}

static bool encode_infinity(const Value *v, Buffer *out, size_t size) {
        int64_t highest = INT64_MAX >> (64 - 8 * size);

        return (value_is(v, "infinity") && put_fixed(out, highest, size)) ||
               (value_is(v, "-infinity") && put_fixed(out, -highest - 1, size));
}

static bool encode_date(const Value *v, Buffer *out) {
        int64_t day;

        return v->size == 10 && parse_day(v->data, &day) ? put_fixed(out, day, 4) : encode_infinity(v, out, 4);
}

/* Writes a time such as 2026-02-03 04:05:06, with up to six decimals, as microseconds since 2000-01-01. */
static bool put_timestamp(Buffer *out, const char *p, size_t size) {
        int64_t day, usec = 0;

        if (size < 19 || size > 26 || p[10] != ' ' || p[13] != ':' || p[16] != ':' || !parse_day(p, &day))
                return false;
        if (size > 19) {
                usec = size > 20 && p[19] == '.' ? digits(p + 20, size - 20) : -1;
                for (size_t i = size; i < 26; i++)
                        usec *= 10;
        }

        int64_t hour = digits(p + 11, 2), minute = digits(p + 14, 2), second = digits(p + 17, 2);

        return usec >= 0 && hour >= 0 && hour < 24 && minute >= 0 && minute < 60 && second >= 0 && second < 60 &&
               put_fixed(out, (((24 * day + hour) * 60 + minute) * 60 + second) * (int64_t) USEC_PER_SEC + usec, 8);
}

static bool encode_timestamp(const Value *v, Buffer *out) {
        return put_timestamp(out, v->data, v->size) || encode_infinity(v, out, 8);
}

static bool encode_timestamptz(const Value *v, Buffer *out) {
        if (v->size > 3 && memcmp(v->data + v->size - 3, "+00", 3) == 0)
                return put_timestamp(out, v->data, v->size - 3);
        return encode_infinity(v, out, 8);
}

PgEncoder pg_encoder_find(const char *type) {
        static const struct {
                const char *type;
                PgEncoder encode;
        } encoders[] = {
                {"bigint", encode_int8},
                {"boolean", encode_boolean},
                {"bpchar", encode_text},
                {"bytea", encode_bytea},
                {"character varying", encode_text},
                {"date", encode_date},
                {"double precision", encode_float8},
                {"integer", encode_int4},
                {"json", encode_text},
                {"jsonb", encode_jsonb},
                {"numeric", encode_numeric},
                {"real", encode_float4},
                {"smallint", encode_int2},
                {"text", encode_text},
                {"timestamp with time zone", encode_timestamptz},
                {"timestamp without time zone", encode_timestamp},
                {"uuid", encode_uuid},
        };

        for (size_t i = 0; i < ELEMENTSOF(encoders); i++)
                if (streq(type, encoders[i].type))
                        return encoders[i].encode;
        return NULL;
}
