#pragma once

/* What hdectl retry does for one destination. */

#include "flow/pairing.h"

typedef struct RetryOutcome {
        uint64_t n_before, n_left; /* parked rows */
} RetryOutcome;

/* Has the sender bring the parked rows up to date, and waits for that. Then calls ON_CHANGE for each change that is
 * still parked, with the row that it is about and the reason. */
int retry_run(Pairing *p, void (*on_change)(const char *row, const char *why), RetryOutcome *ret, Error *error);
