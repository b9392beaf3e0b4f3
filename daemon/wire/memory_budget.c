#include "wire/memory_budget.h"

bool share_set(Share *s, uint64_t bytes) {
        uint64_t before = LESS_BY(s->bytes, SHARE_FREE_BYTES), after = LESS_BY(bytes, SHARE_FREE_BYTES);

        if (s->budget && after != before) {
                uint64_t used = s->budget->used_bytes;

                do
                        if (after > before && used - before + after > s->budget->limit_bytes)
                                return false;
                while (!atomic_compare_exchange_weak(&s->budget->used_bytes, &used, used - before + after));
        }
        s->bytes = bytes;
        return true;
}
