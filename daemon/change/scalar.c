#include "change/scalar.h"

#include <math.h>
#include <strings.h>
#include <time.h>

#include "change/identifier.h"
#include "change/value_text.h"

#define ORDER_OF(a, b) (((a) > (b)) - ((a) < (b)))
#define FLOAT_TEXT_MAX 512

static bool take_word(Cursor *c, const char *word) {
        size_t size = strlen(word);

        if (cursor_left(c) < size || strncasecmp(c->at, word, size) != 0)
                return false;
        c->at += size;
        return true;
}

static bool is_word(Cursor c, const char *word) {
        return take_word(&c, word) && cursor_left(&c) == 0;
}

static int take_sign(Cursor *c) {
        return take_word(c, "-") ? -1 : take_word(c, "+") ? 1 : 0;
}

/* Marks the cursor bad if there are fewer than MIN_DIGITS. */
static int take_digits(Cursor *c, unsigned min_digits, unsigned max_digits) {
        unsigned n = 0;
        int value = 0;

        for (; n < max_digits && c->at < c->end && ascii_is_digit(*c->at); n++)
                value = value * 10 + (*c->at++ - '0');
        c->bad |= n < min_digits;
        return value;
}

static Rank rank_of(Cursor c) {
        int sign;

        if (cursor_left(&c) == 0 || ascii_is_digit(c.end[-1]))
                return RANK_FINITE;
        if (is_word(c, "nan"))
                return RANK_NAN;

        sign = take_sign(&c);
        if (is_word(c, "infinity") || is_word(c, "inf"))
                return sign < 0 ? RANK_MINUS_INFINITY : RANK_INFINITY;
        return RANK_FINITE;
}

bool number_parse(const char *text, size_t size, Number *ret) {
        Cursor c = cursor_of(text, size);
        Number n = {.rank = rank_of(c)};
        bool point = false, any = false;
        int sign;

        if (n.rank != RANK_FINITE) {
                *ret = n;
                return true;
        }

        sign = take_sign(&c);
        for (; c.at < c.end && (ascii_is_digit(*c.at) || (*c.at == '.' && !point)); c.at++) {
                if (*c.at == '.') {
                        point = true;
                        continue;
                }
                any = true;
                if (!n.digits && *c.at != '0')
                        n.digits = c.at;
                if (n.digits && !point)
                        n.exponent++;
                else if (!n.digits && point)
                        n.exponent--;
        }
        n.end = c.at;
        n.sign = !n.digits ? 0 : sign < 0 ? -1 : 1;

        if (take_word(&c, "e")) {
                sign = take_sign(&c);
                n.exponent += (sign < 0 ? -1 : 1) * take_digits(&c, 1, 9);
        }
        if (!any || c.bad || cursor_left(&c) > 0)
                return false;

        *ret = n;
        return true;
}

static char next_digit(const char **p, const char *end) {
        if (*p < end && **p == '.')
                ++*p;
        return *p < end ? *(*p)++ : '0';
}

static int number_compare(const Number *a, const Number *b) {
        if (a->rank != b->rank)
                return ORDER_OF(a->rank, b->rank);
        if (a->sign != b->sign || a->sign == 0)
                return ORDER_OF(a->sign, b->sign);
        if (a->exponent != b->exponent)
                return a->sign * ORDER_OF(a->exponent, b->exponent);

        for (const char *p = a->digits, *q = b->digits; p < a->end || q < b->end;) {
                char x = next_digit(&p, a->end), y = next_digit(&q, b->end);

                if (x != y)
                        return a->sign * ORDER_OF(x, y);
        }
        return 0;
}

static bool real_parse(const char *text, size_t size, double *ret) {
        char copy[FLOAT_TEXT_MAX];
        double value;
        Number n;

        if (size >= sizeof copy || !number_parse(text, size, &n))
                return false;

        memcpy(copy, text, size);
        copy[size] = 0;
        value = strtod(copy, NULL);

        /* Too large or too small for a float. */
        if (n.sign != 0 && (isinf(value) || value == 0))
                return false;
        *ret = value;
        return true;
}

static int real_compare(double a, double b) {
        return isnan(a) || isnan(b) ? ORDER_OF(!!isnan(a), !!isnan(b)) : ORDER_OF(a, b);
}

static bool boolean_parse(Cursor c, bool *ret) {
        static const char *const words[] = {"f", "t", "false", "true", "0", "1", "no", "yes", "off", "on"};

        for (size_t i = 0; i < ELEMENTSOF(words); i++)
                if (is_word(c, words[i])) {
                        *ret = i % 2 == 1;
                        return true;
                }
        return false;
}

static void take_time(Cursor *c, struct tm *tm, uint32_t *usec) {
        tm->tm_hour = take_digits(c, 2, 2);
        c->bad |= !take_word(c, ":");
        tm->tm_min = take_digits(c, 2, 2);
        if (take_word(c, ":")) {
                tm->tm_sec = take_digits(c, 2, 2);
                if (take_word(c, ".")) {
                        const char *start = c->at;

                        *usec = (uint32_t) take_digits(c, 1, 6);
                        for (ptrdiff_t n = c->at - start; n < 6; n++)
                                *usec *= 10;
                }
        }
        c->bad |= tm->tm_hour > 23 || tm->tm_min > 59 || tm->tm_sec > 59;
}

/* In seconds east of UTC. */
static int take_zone(Cursor *c) {
        int sign, hours, minutes;

        (void) take_word(c, " ");
        if (take_word(c, "z") || take_word(c, "utc"))
                return 0;

        sign = take_sign(c);
        hours = take_digits(c, 2, 2);
        minutes = take_digits(c, take_word(c, ":") ? 2 : 0, 2);
        c->bad |= sign == 0 || hours > 15 || minutes > 59;
        return sign * (hours * 3600 + minutes * 60);
}

static bool moment_parse(ValueKind kind, Cursor c, Moment *ret) {
        Rank rank = rank_of(c);
        int year, zone = 0;
        struct tm tm = {};
        uint32_t usec = 0;
        int64_t days;
        bool bc;

        if (rank == RANK_INFINITY || rank == RANK_MINUS_INFINITY) {
                *ret = (Moment){rank == RANK_INFINITY ? INT64_MAX : INT64_MIN};
                return true;
        }

        bc = cursor_left(&c) > 3 && is_word(cursor_of(c.end - 3, 3), " bc");
        if (bc)
                c.end -= 3;

        year = take_digits(&c, 4, 7);
        c.bad |= !take_word(&c, "-");
        tm.tm_mon = take_digits(&c, 2, 2);
        c.bad |= !take_word(&c, "-");
        tm.tm_mday = take_digits(&c, 2, 2);
        if (kind != KIND_DATE && (take_word(&c, " ") || take_word(&c, "t")))
                take_time(&c, &tm, &usec);
        if (kind == KIND_TIMESTAMPTZ)
                zone = take_zone(&c);

        if (c.bad || cursor_left(&c) > 0 || year == 0 ||
            !day_number(bc ? 1 - year : year, tm.tm_mon, tm.tm_mday, &days))
                return false;
        *ret = (Moment){days * 86400 + (tm.tm_hour * 3600 + tm.tm_min * 60 + tm.tm_sec - zone), usec};
        return true;
}

bool scalar_parse(ValueKind kind, const char *text, size_t size, Scalar *ret) {
        switch (kind) {
        case KIND_INTEGER:
        case KIND_DECIMAL:
                return number_parse(text, size, &ret->number);
        case KIND_FLOAT:
                return real_parse(text, size, &ret->real);
        case KIND_BOOLEAN:
                return boolean_parse(cursor_of(text, size), &ret->boolean);
        case KIND_DATE:
        case KIND_TIMESTAMP:
        case KIND_TIMESTAMPTZ:
                return moment_parse(kind, cursor_of(text, size), &ret->moment);
        default:
                while (kind == KIND_PADDED_TEXT && size > 0 && text[size - 1] == ' ')
                        size--;
                ret->text.data = text;
                ret->text.size = size;
                return true;
        }
}

int scalar_compare(ValueKind kind, const Scalar *a, const Scalar *b) {
        size_t common;
        int order;

        switch (kind) {
        case KIND_INTEGER:
        case KIND_DECIMAL:
                return number_compare(&a->number, &b->number);
        case KIND_FLOAT:
                return real_compare(a->real, b->real);
        case KIND_BOOLEAN:
                return ORDER_OF(a->boolean, b->boolean);
        case KIND_DATE:
        case KIND_TIMESTAMP:
        case KIND_TIMESTAMPTZ:
                order = ORDER_OF(a->moment.seconds, b->moment.seconds);
                return order != 0 ? order : ORDER_OF(a->moment.usec, b->moment.usec);
        default:
                /* UTF-8 sorts by byte as it does by code point. */
                common = MIN(a->text.size, b->text.size);
                order = common > 0 ? memcmp(a->text.data, b->text.data, common) : 0;
                return order != 0 ? order : ORDER_OF(a->text.size, b->text.size);
        }
}
