#pragma once

/* Values in the form in which they are compared. They borrow their text, and nothing here allocates. */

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
        const char *digits; /* from the first that is not 0; a decimal point may stand among them */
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

/* Reads a row's value or a literal. False if it is not exactly a value of that kind. */
bool scalar_parse(ValueKind kind, const char *text, size_t size, Scalar *ret);
/* Negative, zero or positive. */
int scalar_compare(ValueKind kind, const Scalar *a, const Scalar *b);
