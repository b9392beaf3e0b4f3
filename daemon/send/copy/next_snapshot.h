#pragma once

/* Takes a snapshot for the jobs in a thread of its own. The source gives one only when its open transactions have
 * ended, and the sender must not wait for that. */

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

NextSnapshot *next_snapshot_begin(const Session *s);
/* Interrupts the thread, and waits for it. */
NextSnapshot *next_snapshot_free(NextSnapshot *next);
/* Whether the snapshot has its position. Describing the tables in it may take much longer. */
bool next_snapshot_is_taken(const NextSnapshot *next);
bool next_snapshot_has_ended(const NextSnapshot *next);
/* Once the thread has ended: notes the snapshot durably in the destination's record, and gives it. */
int next_snapshot_finish(NextSnapshot *next, Session *s, TakenSnapshot *ret, Error *error);
