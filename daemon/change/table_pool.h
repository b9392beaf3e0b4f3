#pragma once

/* Keeps one copy of each definition, so that a table's address can stand for its shape. */

#include "base/map.h"
#include "change/table.h"

typedef struct PooledTable {
        Table *table;
        Buffer encoded;
        uint32_t number; /* from 0, in the order in which they came */
} PooledTable;

typedef struct TablePool {
        Map by_hash;
        PooledTable **tables; /* by number */
        size_t n_tables;
} TablePool;

void table_pool_done(TablePool *pool);
/* The pool's copy of TABLE, which lives as long as the pool. */
const PooledTable *table_pool_add(TablePool *pool, const Table *table);
