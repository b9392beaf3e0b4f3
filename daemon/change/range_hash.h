#pragma once

/* What a source and a sink are asked, and answer, when a table's rows are compared. */

#include "base/macro.h"

#define RANGES_MAX 16384

/* A database that can hash its rows puts each into the range that the lowest bits of its 64-bit hash name. The hash
 * covers the spelling of all its values. Two databases agree on it if they report the same kind of hash. */
typedef struct HashRanges {
        uint64_t seed;
        size_t n_ranges;       /* a power of two, from 8 to RANGES_MAX */
        const uint8_t *wanted; /* for a scan: n_ranges / 8 bytes, in which bit i % 8 of byte i / 8 asks for range i */
} HashRanges;

typedef struct RangeSum {
        uint64_t n_rows;
        uint64_t sum; /* of their hashes, modulo 2^64 */
} RangeSum;

/* When a value that a destination gives back stands for the same as the source's. */
typedef enum Equivalence {
        SAME_TEXT,     /* they are spelled the same */
        SAME_NUMBER,   /* they are the same decimal number: 1.50 and 15e-1 */
        SAME_DOUBLE,   /* they are read as the same double */
        SAME_UNPADDED, /* they are the same but for spaces at the end */
        N_EQUIVALENCES,
} Equivalence;
