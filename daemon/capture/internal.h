#pragma once

/* What the files that make up the extractor share. Everyone else uses capture/extractor.h. */

#include "capture/extractor.h"
#include "capture/schema_policy.h"
#include "ring/writer.h"
#include "server/backoff.h"
#include "server/history_replay.h"
#include "source/source.h"
#include "state/linkage.h"

/* Whether the ring is full, and which warnings about it have been logged. */
typedef struct Backpressure {
        uint64_t stalled_usec; /* when the ring became full, or 0 */
        bool said_full;
        bool was_low; /* few files were free at the last poll */
        bool said_low;
        bool said_overflow;
} Backpressure;

/* Works around a source with misses_new_tables. A table's replication begins at a position after the transactions that
 * were open when it was published (see schema/open_writers.h). A stream that has read those transactions misses the
 * table's changes, so the extractor starts a new stream at that position. */
typedef struct Restart {
        bool applies;
        Position at;      /* the first such position after the start of the present stream, or 0 */
        Position reached; /* the last BEGIN or progress event that the present stream has given to the ring */
        bool due;
} Restart;

struct Extractor {
        const Config *config;
        const ServerConfig *server;
        ExtractorOptions options;

        ServerStatus *status;
        RingWriter *writer;      /* NULL before the first step, and between two tries at a full disk */
        ExtractorRecord *record; /* points into the writer */
        ExtractorRecord written; /* the record as it was last synced */
        LinkageFile *linkage_file;
        Linkage linkage;
        Backpressure backpressure;
        Backoff disk;
        Position disk_until; /* the position that the ring had to reach when the disk was full */

        Prep *prep;
        const PrepServer *tables;
        Map table_numbers; /* the writer's number for each definition, by the address that the source gave */
        SchemaPolicy policy;

        Source *source;
        bool reading; /* the stream has been started */
        HistoryReplay replay;
        bool history_proven; /* the source's history has been checked since it was opened */
        Restart restart;
        Position started_from;
        bool checked; /* the table definitions have been checked at least once */
        Backoff outage;
        Position target;    /* the position at which a --drain run ends */
        uint64_t tick_usec; /* when the next tick is due */
        uint64_t objects_due_usec;
        uint64_t n_ticks;
};

/* dispatch.c */

/* Loads the prep file if it has changed. */
int dispatch_load_prep(Extractor *e, Error *error);
/* Called before the first event. Fails if the source's definitions have changed in a way that hde does not follow. */
int dispatch_check_definitions(Extractor *e, Error *error);
/* Called once a second to ask the source about DDL. A schema change that hde does not follow fails only once all
 * earlier changes are in the ring. */
int dispatch_poll(Extractor *e, Error *error);
int dispatch_event(Extractor *e, const SourceEvent *next, Error *error);
/* Called when the source is freed. */
void dispatch_forget_tables(Extractor *e);
/* Called after each start of the stream, to find the position of the next restart. */
void dispatch_plan_restart(Extractor *e);
/* Called before the buffered changes become visible to senders. Drops them if a new prep file shows that they may have
 * gaps. */
int dispatch_check_restart(Extractor *e, Error *error);

/* backpressure.c logs how full the ring is, and applies the whenfull setting. */

/* Called once a second. */
int backpressure_poll(Extractor *e, Error *error);
/* Called when the ring has been full for longer than a moment. */
int backpressure_announce(Extractor *e, Error *error);
int backpressure_resume(Extractor *e, Error *error);
/* Called when ERROR says that a disk is full. Closes the ring's writer and drops all that is not synced, which the
 * source still has. */
void backpressure_of_disk_begin(Extractor *e, Error *error);
/* Called after a sync, to report when the disk has room again. */
void backpressure_of_disk_poll(Extractor *e);
