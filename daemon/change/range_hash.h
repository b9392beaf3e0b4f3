#pragma once

/* The types that a source and a sink exchange when a table's rows are compared by hashes. */

#include "base/macro.h"

#define RANGES_MAX 16384

/* A database that can hash its rows assigns each row to the range that the lowest bits of the row's 64-bit hash select.
 * The hash covers the text of all the row's values. Two databases compute the same hashes if they report the same kind
 * of hash. */
typedef struct HashRanges {
        uint64_t seed;
        size_t n_ranges;       /* a power of two, from 8 to RANGES_MAX */
        const uint8_t *wanted; /* for a scan: n_ranges / 8 bytes, in which bit i % 8 of byte i / 8 asks for range i */
} HashRanges;

typedef struct RangeSum {
        uint64_t n_rows;
        uint64_t sum; /* of their hashes, modulo 2^64 */
} RangeSum;

/* The rule for deciding whether a value read from a destination equals the source's value. */
typedef enum Equivalence {
        SAME_TEXT,     /* the texts are identical */
        SAME_NUMBER,   /* they are the same decimal number: 1.50 and 15e-1 */
        SAME_DOUBLE,   /* they are read as the same double */
        SAME_UNPADDED, /* the texts are identical except for trailing spaces */
        N_EQUIVALENCES,
} Equivalence;
