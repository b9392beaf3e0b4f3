#pragma once

/* Takes any number of rows from two sides, in any order, and returns the rows that differ. Beyond a megabyte,
 * the rows go to an unnamed temporary file. */

#include <xxhash.h>

#include "base/error.h"
#include "change/difference.h"
#include "change/row.h"

typedef enum Side {
        SIDE_SOURCE,
        SIDE_DESTINATION,
        N_SIDES,
} Side;

typedef struct Difference {
        uint64_t id;          /* tells it from the others of its kind */
        uint64_t n_rows;      /* more than 1 if a row is there that many times too few or too many */
        Value *rows[N_SIDES]; /* NULL for the side that has none; valid until the next call */
} Difference;

typedef struct Spill Spill;

int spill_new(size_t n_values, Spill **ret, Error *error);
Spill *spill_free(Spill *s);

/* KEY is the hash of the row's key, or of the whole row if the table has no key. HASH is that of the whole row. */
int spill_add(Spill *s, Side side, XXH128_hash_t key, uint64_t hash, const Value *row, Error *error);
/* After the last row: counts the differences of each kind. */
int spill_settle(Spill *s, uint64_t ret_counts[static N_DIFFERENCE_KINDS], Error *error);
/* Adds the differences of FROM to those of S. Both must be settled, and no key may be in both. */
int spill_merge(Spill *s, Spill *from, Error *error);

/* From now on the differences come in an order that depends only on their rows: by the key of TABLE, or by all columns
 * if it has none. Only the start of a long key counts. Borrows TABLE. */
void spill_order_by_key(Spill *s, const Table *table);
/* Goes through the differences of one kind, by default in the order in which their rows were added. Returns 0 after
 * the last. */
int spill_rewind(Spill *s, DifferenceKind kind, Error *error);
int spill_next(Spill *s, Difference *ret, Error *error);
