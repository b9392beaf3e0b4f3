#pragma once

/* A hash table from 64-bit keys to non-NULL pointers. The table does not own what the pointers point to. */

#include "base/alloc.h"

typedef struct MapEntry {
        uint64_t key;
        void *value; /* NULL in an unused entry */
} MapEntry;

typedef struct Map {
        MapEntry *entries;
        size_t n_entries; /* a power of two */
        size_t n_used;
} Map;

void map_done(Map *m);
void *map_get(const Map *m, uint64_t key);
/* Adds KEY, or replaces its value. */
void map_put(Map *m, uint64_t key, void *value);
