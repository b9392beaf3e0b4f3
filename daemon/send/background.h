#pragma once

/* Has jobs copy the tables that are in the state TABLE_COPYING, while the sender goes on with the stream. */

#include "send/copy/copier.h"
#include "send/copy/next_snapshot.h"

typedef struct Background {
        Copier *copier;
        CopyJobs *jobs;              /* NULL while there is nothing to do */
        bool has_work;               /* as of the last step, a range or a task is left */
        uint64_t connection;         /* the session's n_connections, whose claim the jobs share */
        uint64_t refused_until_usec; /* no job could connect, so the sender copies by itself until then */

        TakenSnapshot snapshot; /* the one for the queued ranges */
        uint64_t snapshot_usec; /* when it was taken */
        NextSnapshot *next;
        uint64_t next_epoch;    /* the session's, when `next` was begun */
        uint64_t next_due_usec; /* no snapshot is begun before this */
        unsigned n_useless;     /* how many snapshots in a row have served no range */
        /* While `next` is awaited: the ring is held from the first, which moves on to the second now and then. */
        Position next_floor[2];
        uint64_t floor_usec;

        Backoff outage; /* of the jobs alone; the stream goes on meanwhile */
        uint64_t landing_due_usec;
        uint64_t n_rows_shown; /* how many rows of unfinished ranges the record counts as done */
        uint64_t shown_usec;
} Background;

/* Ends the jobs, and forgets their work. The destination must be claimed again before it is written to. */
void background_done(Background *b);

/* Called before tables are planned. Sets the session's uses_jobs, and stops the jobs if they work on a table whose copy
 * has been given up. */
int background_check(Background *b, Error *error);
/* Called between batches. Enters the jobs' results in the checkpoints, and gives them more to do. */
int background_step(Background *b, Error *error);

static inline bool background_is_busy(const Background *b) {
        return b->has_work;
}
