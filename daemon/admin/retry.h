#pragma once

/* What hdectl retry does for one destination. */

#include "verify/catch_up.h"

typedef struct RetryOutcome {
        uint64_t n_before, n_left; /* parked rows */
        uint64_t n_untried;        /* rows still parked that the sender has not retried */
        char *obstacle;            /* the sender's warning that says why, if it is still in the status */
        char *insert_only_file;    /* the file of parked changes, if some were of an insertonly table */
} RetryOutcome;

void retry_outcome_done(RetryOutcome *outcome);

/* Has the sender bring the parked rows up to date, and waits for that. Then calls ON_CHANGE for each change that is
 * still parked, with the row that it is about and the reason. */
int retry_run(CatchUp *p, void (*on_change)(const char *row, const char *why), RetryOutcome *ret, Error *error);
