#pragma once

/* Keeps a change from going round in a circle of databases. Before a sender writes a change, the guard compares the
 * change's origin (change/origin.h) with the destination. If the change has not been there, the guard adds the sender's
 * own source to the origin and passes that on to the sink.
 *
 * The guard does nothing for a destination that cannot be a source, since no change can go on from there. */

#include "sink/sink.h"
#include "state/linkage.h"

typedef struct Applier Applier;

typedef struct LoopGuard {
        LinkageFile *linkage; /* NULL if the guard has nothing to do */
        uint64_t source_id;   /* see origin_database_id(); 0 if the guard has nothing to do */
        char *accepted;       /* the origin of the last change that was let through */
        bool sink_is_told;    /* the sink has `accepted`, followed by the source */
} LoopGuard;

void loop_guard_done(LoopGuard *guard);

/* Called once the applier has a new sink. INIT_ID is the ring's. */
int loop_guard_open(Applier *a, sd_id128_t init_id, Error *error);
/* Called before each batch. Reads the source's id again, which changes if the operator names the source as a clone. */
int loop_guard_refresh(LoopGuard *guard, Error *error);
/* Called before a copy, a repair, or another write that no change in the ring stands for. Nothing tells where those
 * rows came from, so their origin is the source alone. */
int loop_guard_begin_copy(Applier *a, Error *error);
/* Called before CHANGE, as the ring has it, takes effect at the destination. Fails with MSG_REPLICATION_LOOP if the
 * change has been there before. */
int loop_guard_admit(Applier *a, const Change *change, Error *error);
