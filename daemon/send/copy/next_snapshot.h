#pragma once

/* Takes a snapshot in a thread of its own. The source gives one only when its open transactions have ended, and the
 * sender must not wait for that. */

#include "send/copy/jobs.h"
#include "send/session/session.h"

typedef struct NextSnapshot NextSnapshot;

/* A snapshot is given up at this age, even if no other can be had. */
#define SNAPSHOT_EXPIRE_USEC (60 * USEC_PER_SEC)

typedef struct TakenSnapshot {
        Source *source; /* the snapshot can be joined for as long as this lives */
        SharedSnapshot shared;
        Catalogue catalogue;
} TakenSnapshot;

void taken_snapshot_done(TakenSnapshot *taken);

/* Gives the snapshot of TAKEN's source a name for the jobs, and has it expire. */
int taken_snapshot_share(TakenSnapshot *taken, Error *error);

/* Only a snapshot FOR_JOBS has a name and a catalogue, and expires. */
NextSnapshot *next_snapshot_begin(const Session *s, bool for_jobs);
/* Interrupts the thread, and waits for it. */
NextSnapshot *next_snapshot_free(NextSnapshot *next);
/* Whether the snapshot has its position. Describing the tables in it may take much longer. */
bool next_snapshot_is_taken(const NextSnapshot *next);
bool next_snapshot_has_ended(const NextSnapshot *next);
/* Returns 1 once the thread has ended, or 0 at UNTIL_USEC. */
int next_snapshot_wait(NextSnapshot *next, uint64_t until_usec);
/* Once the thread has ended: notes the snapshot durably in the destination's record, and gives it. */
int next_snapshot_finish(NextSnapshot *next, Session *s, TakenSnapshot *ret, Error *error);
