#include "change/table_pool.h"

#include "base/checksum.h"

void table_pool_done(TablePool *pool) {
        FOREACH_ARRAY(pooled, pool->tables, pool->n_tables) {
                table_free((*pooled)->table);
                buffer_done(&(*pooled)->encoded);
                free(*pooled);
        }
        free(pool->tables);
        map_done(&pool->by_hash);
        *pool = (TablePool){};
}

const PooledTable *table_pool_add(TablePool *pool, const Table *table) {
        _cleanup_(buffer_done) Buffer encoded = {};
        PooledTable *pooled;
        uint64_t key;

        table_encode(table, &encoded);
        for (key = checksum(encoded.data, encoded.size, 0); (pooled = map_get(&pool->by_hash, key)); key++)
                if (pooled->encoded.size == encoded.size &&
                    memcmp(pooled->encoded.data, encoded.data, encoded.size) == 0)
                        return pooled;

        pooled = xnew0(PooledTable, 1);
        *pooled = (PooledTable){table_copy(table), TAKE_STRUCT(encoded), (uint32_t) pool->n_tables};
        *ARRAY_ADD(pool->tables, pool->n_tables) = pooled;
        map_put(&pool->by_hash, key, pooled);
        return pooled;
}
