#pragma once

/* Keeps the objects of a destination with schema = "mirror" equal to the source's, beside the stream. */

#include "mirror/report.h"
#include "send/session/session.h"

typedef struct MirrorRun MirrorRun;

typedef struct MirrorSync {
        Session *session;
        MirrorRun *run;      /* NULL between runs */
        uint64_t connection; /* the session's n_connections, as of the last step */
        bool has_tables;     /* as of the last step, no table or range is left to copy */
        Position target;     /* the next run waits until the stream has got here; 0 if it is not known yet */
        uint64_t due_usec;   /* of the next run, if the objects are not mirrored yet */
        uint64_t again_usec; /* of the next run otherwise */
        uint64_t n_changes;  /* the record's, at the last run */
        size_t n_changed;    /* objects that have been changed and not yet logged */
        /* The last run has found the prep file of this time behind the source, at this stamp; or 0. */
        uint64_t held_prep_usec, held_stamp;
        uint64_t pause_usec; /* between runs that find the prep file behind the source */
} MirrorSync;

/* Interrupts the run. It has to be made again. */
void mirror_sync_stop(MirrorSync *m);

/* Called once the prep file is loaded, before anything is written to the destination. */
void mirror_sync_check(MirrorSync *m);
/* Called between batches, once the record has its state. Returns 1 if it has more to do at once. */
int mirror_sync_step(MirrorSync *m, bool has_tables, Error *error);
/* Whether a run is under way, or could begin. */
bool mirror_sync_is_busy(const MirrorSync *m);

/* Called when a step has failed with R. Returns -ERESTART if a mirrored object may have caused that and is out of the
 * way now, and else the failure. */
int mirror_sync_make_way(MirrorSync *m, int r, Error *error);
