#pragma once

/* The log names a table's columns but does not number them, and contains no DDL. This works out which column of the
 * catalogue each logged column is. */

#include "change/table.h"

/* LOGGED is a definition that the table had at some time between BEFORE and AFTER. Stores the id of each of its
 * columns in RET. Returns false if the ids are ambiguous. */
bool column_match(const Table *logged, const Table *before, const Table *after, uint32_t *ret);
