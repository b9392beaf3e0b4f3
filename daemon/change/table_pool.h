#pragma once

/* Keeps one copy of each table definition, so that two definitions can be compared by their addresses. */

#include "base/map.h"
#include "change/table.h"

typedef struct PooledTable {
        Table *table;
        Buffer encoded;
        uint32_t number; /* from 0, in the order in which the tables were added */
} PooledTable;

typedef struct TablePool {
        Map by_hash;
        PooledTable **tables; /* by number */
        size_t n_tables;
} TablePool;

void table_pool_done(TablePool *pool);
/* The pool's copy of TABLE, which lives as long as the pool. */
const PooledTable *table_pool_add(TablePool *pool, const Table *table);
