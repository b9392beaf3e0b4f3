#pragma once

/* Gathers transactions into frames, and writes those to the ring. Readers see whole transactions only. */

#include "change/change.h"
#include "change/table_pool.h"
#include "ring/allocator.h"

typedef struct TableUse {
        bool pending;   /* a frame that is not written yet may name it */
        bool described; /* in the segment being written */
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
        ExtractorRecord through; /* how far the ring will reach with them */

        Buffer open;        /* the records of the open transaction that are not written yet */
        char *origin;       /* of the open transaction's latest change */
        bool origin_is_due; /* it has no record yet */
        Transaction transaction;
        uint64_t n_open_changes;
        bool has_rows;      /* the source has sent rows for it, whether or not the ring keeps them */
        bool has_pieces;    /* some of it is in the ring */
        Position committed; /* if not 0, `open` is its last piece */
} RingWriter;

/* The caller holds the extractor's lock. What was not synced is given up; the source still has it. */
int ring_writer_open(const ServerConfig *server, ServerStatus *status, RingWriter **ret, Error *error);
RingWriter *ring_writer_free(RingWriter *w);
DEFINE_CLEANUP(RingWriter *, ring_writer_free)

/* The number by which changes name this definition. */
uint32_t ring_writer_table(RingWriter *w, const Table *table);

/* These only gather. After each, if ring_writer_is_due(), ring_writer_flush() must succeed before the next. A
 * transaction without changes takes no room. */
void ring_writer_begin(RingWriter *w, const Transaction *transaction);
/* For each change that the source sends, also one that is not added. */
void ring_writer_note_change(RingWriter *w, const char *origin);
void ring_writer_add(RingWriter *w, uint32_t table_number, const Change *change);
void ring_writer_commit(RingWriter *w, Position position);
void ring_writer_progress(RingWriter *w, Position position);
bool ring_writer_is_due(const RingWriter *w);

/* Writes what is ready and shows it to readers, without syncing. -ENOBUFS if the ring is full; nothing is lost. */
int ring_writer_flush(RingWriter *w, Error *error);
/* Gives up the open transaction. */
int ring_writer_abort(RingWriter *w, Error *error);
/* Gives up all that readers cannot see yet. */
int ring_writer_discard(RingWriter *w, Error *error);
