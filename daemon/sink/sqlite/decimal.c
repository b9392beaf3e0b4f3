/* Decimals. SQLite has only integers of 64 bits and doubles, of which it prints 15 digits. A decimal that one of those
 * gives back as the same number is stored as that, so that it compares and adds as a number. Any other is text.
 *
 * A NUMERIC column would round such a text to a double, so it serves only types whose values all fit. Other decimals
 * get a column without an affinity. Its declared type tells it from the columns in which decimals are always text. */

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "base/strv.h"
#include "change/scalar.h"
#include "sink/sqlite/driver.h"

/* Every integer of up to this many digits fits in 64 bits, and so do some with one more digit. */
#define INTEGER_DIGITS 18

bool decimal_type_fits_a_number(TypeDetails type) {
        return type.precision > 0 && type.scale >= 0 && (uint32_t) type.scale <= type.precision &&
               type.precision <= (type.scale == 0 ? INTEGER_DIGITS : DBL_DIG);
}

StoredDecimal decimal_to_stored(const Value *value, Affinity affinity) {
        const StoredDecimal as_text = {.type = SQLITE_TEXT};
        char digits[INTEGER_DIGITS + 2], text[64];
        int64_t n_digits = 0;
        Number n;

        if (!number_parse(value->data, value->size, &n) || n.rank == RANK_NAN)
                return as_text;
        if (n.rank != RANK_FINITE)
                return affinity != AFFINITY_DECIMAL
                               ? as_text
                               : (StoredDecimal){SQLITE_FLOAT, .real = n.rank == RANK_INFINITY ? INFINITY : -INFINITY};
        if (n.sign == 0)
                return (StoredDecimal){.type = SQLITE_INTEGER};

        while (n.end[-1] == '0' || n.end[-1] == '.')
                n.end--;
        for (const char *p = n.digits; p < n.end; p++) {
                if (*p == '.')
                        continue;
                if (n_digits > INTEGER_DIGITS)
                        return as_text;
                digits[n_digits++] = *p;
        }
        digits[n_digits] = 0;

        /* A REAL column would make a double of an integer. */
        if (n.exponent >= n_digits && n.exponent <= INTEGER_DIGITS + 1 && affinity != AFFINITY_REAL) {
                int64_t integer;

                (void) snprintf(text, sizeof text, "%s%s%.*s", n.sign < 0 ? "-" : "", digits,
                                (int) (n.exponent - n_digits), "0000000000000000000");
                errno = 0;
                integer = strtoll(text, NULL, 10);
                if (errno == 0)
                        return (StoredDecimal){SQLITE_INTEGER, .integer = integer};
        }

        if (n_digits > DBL_DIG || n.exponent <= DBL_MIN_10_EXP || n.exponent > DBL_MAX_10_EXP)
                return as_text;

        /* This is the nearest double. dialect.c says why the one next to it may be stored. */
        (void) snprintf(text, sizeof text, "%s0.%se%" PRId64, n.sign < 0 ? "-" : "", digits, n.exponent);
        return (StoredDecimal){SQLITE_FLOAT, .real = strtod(text, NULL)};
}

void decimal_put_real(double real, Buffer *b) {
        char text[32];
        double nearest;

        if (isinf(real)) {
                buffer_puts(b, real < 0 ? "-Infinity" : "Infinity");
                return;
        }

        /* Where SQLite has converted a text itself, it may have missed the nearest double by one. */
        (void) snprintf(text, sizeof text, "%.15g", real);
        nearest = strtod(text, NULL);
        if (nextafter(real, nearest) == nearest)
                buffer_puts(b, text);
        else
                buffer_printf(b, "%.17g", real);
}
