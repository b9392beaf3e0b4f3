#pragma once

/* A snapshot of a source and one of a destination that have had exactly the same transactions. */

#include "apply/table_checkpoints.h"
#include "sink/sink.h"
#include "source/source.h"
#include "verify/catch_up.h"

typedef struct AlignedSnapshot {
        /* Pairs of connections that all see the same: copyjobs of them, or as many as both sides have granted. */
        Source *sources[COPY_JOBS_MAX];
        Sink *sinks[COPY_JOBS_MAX];
        size_t n_pairs;

        Position position;
        Catalogue catalogue;
        TableCheckpoints checkpoints;
} AlignedSnapshot;

/* The sender is paused only from the source's snapshot to the destination's. May replace p->waiter.prep. Gives
 * -EOPNOTSUPP, with OBSTACLE_NO_TABLES and no ERROR, for a destination that cannot be compared. */
int aligned_snapshot_take(CatchUp *p, AlignedSnapshot *ret, Error *error);
void aligned_snapshot_done(AlignedSnapshot *m);
