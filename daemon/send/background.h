#pragma once

/* Has jobs copy the tables that are in the state TABLE_COPYING, while the sender goes on with the stream. */

#include "send/jobs/state.h"

/* Ends the jobs, and forgets their work. The destination must be claimed again before it is written to. */
void background_done(Background *b);

/* Called before tables are planned. Sets the session's uses_jobs, and stops the jobs if they work on a table whose copy
 * has been given up. */
int background_check(Background *b, Error *error);
/* Called after tables are planned. Starts the jobs on the plan's snapshot, if it has left one. */
int background_start(Background *b, Error *error);
/* Called between batches. Enters the jobs' results in the checkpoints, and gives them more to do. */
int background_step(Background *b, Error *error);

static inline bool background_is_busy(const Background *b) {
        return b->has_work;
}
