#include "base/map.h"

void map_done(Map *m) {
        free(m->entries);
        *m = (Map){};
}

static MapEntry *map_find_entry(const Map *m, uint64_t key) {
        for (size_t i = key * UINT64_C(0x9e3779b97f4a7c15) >> 32;; i++) {
                MapEntry *entry = &m->entries[i & (m->n_entries - 1)];

                if (!entry->value || entry->key == key)
                        return entry;
        }
}

void *map_get(const Map *m, uint64_t key) {
        return m->n_used > 0 ? map_find_entry(m, key)->value : NULL;
}

void map_put(Map *m, uint64_t key, void *value) {
        MapEntry *entry;

        assert(value);

        if (2 * m->n_used >= m->n_entries) {
                Map larger = {.n_entries = MAX(2 * m->n_entries, 16), .n_used = m->n_used};

                larger.entries = xnew0(MapEntry, larger.n_entries);
                FOREACH_ARRAY(old, m->entries, m->n_entries)
                        if (old->value)
                                *map_find_entry(&larger, old->key) = *old;
                free(m->entries);
                *m = larger;
        }

        entry = map_find_entry(m, key);
        m->n_used += !entry->value;
        *entry = (MapEntry){key, value};
}
