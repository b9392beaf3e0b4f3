#include "change/value_equivalence.h"

#include <math.h>

#include "change/scalar.h"

/* These tags follow VALUE_NULL and VALUE_ABSENT, which are written as tags without data. */
enum {
        TAG_AS_IT_IS = VALUE_PRESENT,
        TAG_NUMBER,
};

#define NUMBER_CHARACTERS_MAX 64 /* of a double */

static void put_as_it_is(const char *data, size_t size, Buffer *out) {
        buffer_putc(out, TAG_AS_IT_IS);
        buffer_put_varint(out, size);
        buffer_put(out, data, size);
}

static bool put_double(const Value *v, Buffer *out) {
        char text[NUMBER_CHARACTERS_MAX + 1] = {}, *end;
        uint64_t bits;
        double number;

        if (v->size == 0 || v->size > NUMBER_CHARACTERS_MAX)
                return false;
        number = strtod(memcpy(text, v->data, v->size), &end);
        if (end != text + v->size || isnan(number))
                return false;

        memcpy(&bits, &number, sizeof bits);
        buffer_putc(out, TAG_NUMBER);
        buffer_put_u64(out, bits);
        return true;
}

/* Writes the digits from the first to the last non-zero one, then the sign and the exponent. */
static bool put_decimal(const Value *v, Buffer *out) {
        Number n;

        if (!number_parse(v->data, v->size, &n) || n.rank != RANK_FINITE)
                return false;

        buffer_putc(out, TAG_NUMBER);
        if (n.sign != 0) {
                while (n.end[-1] == '0' || n.end[-1] == '.')
                        n.end--;
                for (const char *p = n.digits; p < n.end; p++)
                        if (*p != '.')
                                buffer_putc(out, *p);
        }
        buffer_putc(out, n.sign < 0 ? '-' : '+');
        buffer_put_u64(out, n.sign != 0 ? (uint64_t) n.exponent : 0);
        return true;
}

void equivalence_put(Equivalence equivalence, const Value *value, Buffer *out) {
        size_t size = value->size;

        if (value->state != VALUE_PRESENT) {
                buffer_putc(out, (char) value->state);
                return;
        }
        if ((equivalence == SAME_NUMBER && put_decimal(value, out)) ||
            (equivalence == SAME_DOUBLE && put_double(value, out)))
                return;

        while (equivalence == SAME_UNPADDED && size > 0 && value->data[size - 1] == ' ')
                size--;
        put_as_it_is(value->data, size, out);
}

bool equivalence_holds(Equivalence equivalence, const Value *a, const Value *b) {
        _cleanup_(buffer_done) Buffer x = {}, y = {};

        equivalence_put(equivalence, a, &x);
        equivalence_put(equivalence, b, &y);
        return x.size == y.size && memcmp(x.data, y.data, x.size) == 0;
}
