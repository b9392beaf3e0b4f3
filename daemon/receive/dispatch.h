#pragma once

/* Makes a sender's requests on a driver, and gives the answers. A request that would break the driver's contract is
 * refused as malformed. No I/O but the driver's. */

#include "sink/remote/protocol.h"
#include "wire/memory_budget.h"

typedef struct OpenTable OpenTable;

typedef enum Reading {
        READING_NOTHING,
        READING_ROWS,
        READING_SUMS,
        READING_FAILED,
} Reading;

typedef struct Dispatcher {
        Sink *sink;
        Config *config; /* the sink's */
        /* Called before a claim, to clear the way for it. */
        int (*take_over)(void *userdata, Error *error);
        void *userdata;

        bool claimed;
        OpenTable **tables; /* by handle; NULL for a free one */
        size_t n_tables;
        Share definitions;
        uint64_t n_rollbacks;
        Value *values; /* room for two rows of any table */

        uint64_t n_written;   /* rows since the last commit or rollback */
        uint64_t n_committed; /* for the caller to take */

        Reading reading;
        const OpenTable *read_table;
        size_t n_ranges;

        /* A request that was not waited for has failed. */
        int spoiled;
        Error spoiled_error;
        bool flush_repairs, undo_repairs;

        Buffer fields;
} Dispatcher;

/* Frees the sink too. */
void dispatcher_done(Dispatcher *c);
/* Fills ANSWER, which stays empty if none is due. Returns -EPROTO for a malformed request, or -ECANCELED. */
int dispatcher_serve(Dispatcher *c, Cursor request, Buffer *answer);
