#pragma once

/* Values parsed into a form that can be compared. They borrow their text, and nothing in this file allocates. */

#include "change/table.h"

/* In ascending order. NaN equals itself and is above all else. */
typedef enum Rank {
        RANK_MINUS_INFINITY,
        RANK_FINITE,
        RANK_INFINITY,
        RANK_NAN,
} Rank;

/* sign * 0.DIGITS * 10^exponent, exactly. */
typedef struct Number {
        Rank rank;
        int sign;           /* 0 for zero, and for what is not finite */
        const char *digits; /* from the first non-zero digit; may contain a decimal point */
        const char *end;
        int64_t exponent;
} Number;

typedef struct Moment {
        int64_t seconds; /* INT64_MIN and INT64_MAX are the infinities */
        uint32_t usec;
} Moment;

typedef union Scalar {
        Number number;
        double real;
        Moment moment;
        bool boolean;
        struct {
                const char *data;
                size_t size;
        } text;
} Scalar;

bool number_parse(const char *text, size_t size, Number *ret);

/* Parses a row's value or a literal. Returns false if TEXT is not a valid value of KIND. */
bool scalar_parse(ValueKind kind, const char *text, size_t size, Scalar *ret);
/* Negative, zero or positive. */
int scalar_compare(ValueKind kind, const Scalar *a, const Scalar *b);
