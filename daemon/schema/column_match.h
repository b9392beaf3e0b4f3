#pragma once

/* The log names a table's columns but does not number them, and is silent on DDL. This works out which is which. */

#include "change/table.h"

/* LOGGED is a shape that the table had at some time between the definitions BEFORE and AFTER. Gives an id for each of
 * its columns. Returns false if that cannot be told. */
bool column_match(const Table *logged, const Table *before, const Table *after, uint32_t *ret);
