#pragma once

/* What the files that make up the extractor share. Everyone else uses capture/extractor.h. */

#include "capture/extractor.h"
#include "capture/relation_cache.h"
#include "capture/schema_monitor.h"
#include "server/backoff.h"
#include "server/history_replay.h"
#include "source/source.h"
#include "state/linkage.h"

/* What has been said about the ring. */
typedef struct Backpressure {
        uint64_t stalled_usec; /* since when it has been full, or 0 */
        bool said_full;
        bool was_low; /* at the last look */
        bool said_low;
        bool said_overflow;
} Backpressure;

/* For a source with misses_new_tables. A table's replication begins at a position after the transactions that were
 * open when it was published (see schema/open_writers.h). The log beyond that position must come from a follow() that
 * has not read those, so the extractor follows anew from there. */
typedef struct Restart {
        bool applies;
        Position at;      /* the first such position after the start of this follow(), or 0 */
        Position reached; /* of the last BEGIN or progress that this follow() has given to the ring's writer */
        bool due;
} Restart;

struct Extractor {
        const Config *config;
        const ServerConfig *server;
        ExtractorOptions options;

        ServerStatus *status;
        RingWriter *writer;      /* NULL before the first step, and between two tries at a full disk */
        ExtractorRecord *record; /* the writer's */
        ExtractorRecord written; /* as it was last synced */
        LinkageFile *linkage_file;
        Linkage linkage;
        Backpressure backpressure;
        Backoff disk;
        Position disk_until; /* the disk was too full for the ring to get this far */

        Prep *prep;
        const PrepServer *tables;
        RelationCache shapes;
        SchemaMonitor watch;
        bool prep_is_fresh; /* it was looked at during this transaction */

        Source *source;
        bool following;
        HistoryReplay replay;
        bool history_proven; /* the replay has been passed since the source was opened */
        Restart restart;
        Position followed_from;
        bool checked; /* the definitions were, at least once */
        Backoff outage;
        Position target;    /* of --drain */
        uint64_t tick_usec; /* when the next is due */
        uint64_t n_ticks;
};

/* dispatch.c */

/* Takes up the prep file if that is new. */
int dispatch_load_prep(Extractor *e, Error *error);
/* Before the first event: fails if the source's definitions have changed in a way that is not followed. */
int dispatch_check_definitions(Extractor *e, Error *error);
/* Once a second. Such a change fails only once all that came before it is in the ring. */
int dispatch_watch(Extractor *e, Error *error);
int dispatch_event(Extractor *e, const Event *event, Error *error);
/* After each follow(). */
void dispatch_plan_restart(Extractor *e);
/* Before readers see what the ring's writer has gathered: drops that if a new prep file shows that it may have gaps. */
int dispatch_check_restart(Extractor *e, Error *error);

/* backpressure.c: the messages about the ring, and whenfull. */

/* Once a second. */
int backpressure_look(Extractor *e, Error *error);
/* The ring has been full for longer than a moment. */
int backpressure_announce(Extractor *e, Error *error);
int backpressure_resume(Extractor *e, Error *error);
/* ERROR says that a disk is full. Gives up the writer, and with it all that is not synced: the source still has that.
 */
void backpressure_of_disk_begin(Extractor *e, Error *error);
/* After a sync. */
void backpressure_of_disk_look(Extractor *e);
