#pragma once

/* Keeps each row in memory until an equal row comes from the other side. If both sides give their rows in about the
 * same order and few of them differ, only the differences are left at the end. The memory has a fixed size. */

#include "compare/spill.h"

typedef struct Unmatched Unmatched;

Unmatched *unmatched_new(size_t n_values);
Unmatched *unmatched_free(Unmatched *u);

/* HASH is that of the whole row. Returns false if there is no room for the row; U can then only be freed. */
bool unmatched_add(Unmatched *u, Side side, XXH128_hash_t hash, const Value *row);
/* After the last row: gives the rows that are left, in the order in which they were added, and then NULL. A row is
 * valid until the next call. */
const Value *unmatched_next(Unmatched *u, Side *ret_side);
