#pragma once

/* A hash table from 64-bit keys to pointers that are not NULL. It owns nothing that they point to. */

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
/* Adds it, or replaces the value. */
void map_put(Map *m, uint64_t key, void *value);
