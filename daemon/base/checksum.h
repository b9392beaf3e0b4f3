#pragma once

#include <xxhash.h>

#include "base/macro.h"

/* XXH3, for every checksum on disk and every hash table. */
static inline uint64_t checksum(const void *data, size_t size, uint64_t seed) {
        return XXH3_64bits_withSeed(data, size, seed);
}
