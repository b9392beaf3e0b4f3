#pragma once

/* What the copy of a destination's tables remembers from one attempt to the next. */

#include "send/copy/next_snapshot.h"

typedef enum SnapshotWaitState {
        SNAPSHOT_WAIT_NONE,
        SNAPSHOT_WAIT_TAKING, /* batches go on until the source gives the snapshot */
        SNAPSHOT_WAIT_TAKEN,
        SNAPSHOT_WAIT_STREAMING, /* batches go on, up to the snapshot */
        SNAPSHOT_WAIT_REACHED,
        SNAPSHOT_WAIT_CUT_SHORT, /* the stream cannot be brought that far */
} SnapshotWaitState;

/* The snapshot of a copy that waits for the source or for the stream; see snapshot_wait.c. */
typedef struct SnapshotWait {
        SnapshotWaitState state;
        NextSnapshot *next; /* in SNAPSHOT_WAIT_TAKING */
        Source *source;     /* in the later states */
        Position snapshot;
        Position ceiling; /* while batches go on, they go no further */
        /* In SNAPSHOT_WAIT_TAKING: where the stream was at first, and where the ring ended at seen_usec. */
        Position first_position, next_ceiling;
        uint64_t seen_usec;
        uint64_t epoch;        /* the session's, when the snapshot was begun */
        uint64_t hopeful_usec; /* when more changes were last known to be on their way */
} SnapshotWait;

typedef struct Copier {
        Session *session;
        uint64_t given_up;   /* if not 0, the id of the table whose repair has just been refused */
        unsigned n_gave_way; /* how many times in a row the copy has restarted */
        bool isolating;      /* the last attempt has failed on a row, so the next one isolates that row */
        bool prep_is_late;   /* the last attempt has waited in vain for the prep file to follow a schema change */
        bool shows_obstacle; /* the status has an error that says why the copy makes no progress */
        bool has_more;       /* the last attempt has left tables for later, so that the stream gets its turn */
        bool awaits_prep;    /* the last plan has left ranges for when the stream has passed the prep file's events */
        size_t n_ranged;     /* how many tables are in the state TABLE_COPYING */
        uint64_t to_merge;   /* if not 0, the id of a table whose ranges have just collided */
        Map to_replace; /* the ids of the tables whose repair has failed, and which are emptied and copied instead */
        SnapshotWait wait;
        unsigned n_overtaken;   /* how many snapshots the stream has passed while they were awaited */
        TakenSnapshot for_jobs; /* the snapshot of the last attempt, if it can serve the jobs too */
} Copier;

/* Returns the table as the prep file has it, or NULL unless ENTRY is being copied in ranges and is still sent. */
static inline const PrepTable *ranged_table_prepared(const Session *s, const TableCheckpoint *entry) {
        const PrepTable *t = entry && entry->state == TABLE_COPYING ? prep_table(s->tables, entry->id) : NULL;

        return t && rule_send_to(&t->rule, s->destination) ? t : NULL;
}

/* Whether ENTRY is copied in ranges to a change log that gets all its changes. The stream must then be exactly at the
 * snapshot of each range. */
static inline bool ranged_table_follows_stream(const Session *s, const TableCheckpoint *entry) {
        return entry->state == TABLE_COPYING && entry->ranges->gets_all_changes &&
               !sink_has(s->applier.sink, SINK_TABLES);
}
