#pragma once

/* Gathers transactions into frames, and writes those to the ring. Readers see whole transactions only. */

#include "change/change.h"
#include "change/table_pool.h"
#include "ring/allocator.h"

typedef struct TableUse {
        bool pending;   /* a frame that is not written yet may refer to the table */
        bool described; /* the current segment has the table's definition */
} TableUse;

typedef struct RingWriter {
        RingAllocator space;

        TablePool pool;
        TableUse *uses; /* by number */
        size_t n_uses;
        uint32_t *pending; /* the numbers of those that are pending */
        size_t n_pending;
        uint64_t tables_address; /* the segment's latest FRAME_TABLES */

        Buffer whole;            /* whole transactions that are not written yet */
        ExtractorRecord through; /* how far the ring will reach once they are written */
        ResumeToken token;       /* for `through` */

        /* These take effect with the next commit or progress. */
        ResumeToken next_token;
        uint64_t next_schema_revision;

        Buffer open;        /* the records of the open transaction that are not written yet */
        char *origin;       /* of the open transaction's latest change */
        bool origin_is_due; /* `origin` has not been put into a record yet */
        Transaction transaction;
        uint64_t n_open_changes;
        bool has_schema_events;
        bool has_rows;      /* the source has sent rows for it, whether or not the ring keeps them */
        bool has_pieces;    /* part of the open transaction is already in the ring */
        Position committed; /* if not 0, `open` is its last piece */
} RingWriter;

/* The caller holds the extractor's lock. Discards whatever was not synced; the source still has it. TOKEN is the one
 * for the synced end, or NULL if the caller will note none. */
int ring_writer_open(const ServerConfig *server, ServerStatus *status, const ResumeToken *token, RingWriter **ret,
                     Error *error);
RingWriter *ring_writer_free(RingWriter *w);
DEFINE_CLEANUP(RingWriter *, ring_writer_free)

/* Returns the number by which changes refer to this definition. */
uint32_t ring_writer_table(RingWriter *w, const Table *table);

/* These only add to a buffer. After each call, if ring_writer_is_due(), ring_writer_flush() must succeed before the
 * next call. An empty transaction takes no room. */
void ring_writer_begin(RingWriter *w, const Transaction *transaction);
/* Called for each change that the source sends, even one that is not added. ORIGIN applies to the changes that are
 * added next. */
void ring_writer_note_change(RingWriter *w, const char *origin);
void ring_writer_add(RingWriter *w, uint32_t table_number, const Change *change);
void ring_writer_add_schema(RingWriter *w, const SchemaChange *schema);
/* Called before a commit or progress that comes with a token, or that completes a schema revision. TOKEN may be NULL,
 * and REVISION 0. */
void ring_writer_note_resume(RingWriter *w, const ResumeToken *token, uint64_t schema_revision);
void ring_writer_commit(RingWriter *w, Position position);
void ring_writer_progress(RingWriter *w, Position position);
bool ring_writer_is_due(const RingWriter *w);

/* Writes what is ready and makes it visible to readers, without syncing. Fails with -ENOBUFS if the ring is full, and
 * then loses nothing. */
int ring_writer_flush(RingWriter *w, Error *error);
/* Discards the open transaction. */
int ring_writer_abort(RingWriter *w, Error *error);
/* Discards all that readers cannot see yet. */
int ring_writer_discard(RingWriter *w, Error *error);
