#pragma once

/* Helpers that parse the text formats of ValueKind. They are inline because every value may pass through them. */

#include "change/row.h"

static inline bool value_is(const Value *v, const char *text) {
        return v->size == strlen(text) && memcmp(v->data, text, v->size) == 0;
}

/* Whether V is \x followed by an even number of characters. Does not check that those are hexadecimal digits. */
static inline bool value_looks_like_bytes(const Value *v) {
        return v->size >= 2 && v->size % 2 == 0 && memcmp(v->data, "\\x", 2) == 0;
}

/* Returns the value of a lower-case hexadecimal digit, or -1 for any other character. */
static inline int hex_digit(char c) {
        return c >= '0' && c <= '9' ? c - '0' : c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

/* False unless TEXT has two digits for each of the N_BYTES. */
static inline bool hex_decode(const char *text, size_t n_bytes, char *bytes) {
        for (size_t i = 0; i < n_bytes; i++) {
                int high = hex_digit(text[2 * i]), low = hex_digit(text[2 * i + 1]);

                if (high < 0 || low < 0)
                        return false;
                bytes[i] = (char) (16 * high + low);
        }
        return true;
}

/* Computes the days since 2000-01-01 in the proleptic Gregorian calendar, where the year before 1 is 0. Returns false
 * if the date does not exist. */
static inline bool day_number(int64_t year, int64_t month, int64_t day, int64_t *ret) {
        static const int before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
        /* Whole cycles of 400 years keep the divisions below away from negative numbers. */
        const int64_t n_cycles = 25000, days_per_cycle = 146097, days_before_2000 = 730119;
        int64_t past = year - 1 + 400 * n_cycles;
        bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);

        if (month < 1 || month > 12 || day < 1 || day > before[month] - before[month - 1] + (leap && month == 2))
                return false;

        *ret = past * 365 + past / 4 - past / 100 + past / 400 + before[month - 1] + (leap && month > 2) + day - 1 -
               n_cycles * days_per_cycle - days_before_2000;
        return true;
}
