#pragma once

/* The state of a sequence, from which a database numbers new rows. Sequences are not in the change stream. */

#include "base/macro.h"

typedef struct Sequence {
        int64_t value;
        bool used;         /* true if `value` was already given out; false if it is the next one */
        int64_t increment; /* negative if it counts down; never 0 */
        int64_t min, max;
        bool cycles;
} Sequence;
