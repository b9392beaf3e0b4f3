#pragma once

/* Limits the memory that a receiver's connections share. No connection waits for memory, so none can hold up another. A
 * sender that finds no room is disconnected, and reconnects later. */

#include <stdatomic.h>

#include "base/macro.h"

/* This much of each share is not charged to the budget. It holds any batch of small rows, so those are never
 * refused. */
#define SHARE_FREE_BYTES (4 * MIB)

#define BUDGET_HINT "If this lasts, raise memory at the receiver, and run hdectl reload there."

typedef struct MemoryBudget {
        _Atomic uint64_t limit_bytes, used_bytes;
} MemoryBudget;

/* What one thread holds for one purpose. Without a budget, there is always room. */
typedef struct Share {
        MemoryBudget *budget;
        uint64_t bytes;
} Share;

/* Returns false, with nothing changed, if it would grow beyond what the budget has left. */
bool share_set(Share *s, uint64_t bytes);
