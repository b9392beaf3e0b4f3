#pragma once

/* Runs a sender's requests on a driver, and builds the answers. A request that would break the driver's contract is
 * refused as malformed. Only the driver does any I/O. */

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
        /* Called before a claim, to end the sender's earlier sessions. With JOINS it ends none, and only notes that the
         * next claim must end this one. */
        int (*take_over)(void *userdata, bool joins, Error *error);
        void *userdata;

        bool claimed;
        OpenTable **tables; /* by handle; NULL for a free one */
        size_t n_tables;
        Share definitions;
        uint64_t n_rollbacks;
        Value *values; /* room for two rows of any table */

        uint64_t n_written;   /* rows since the last commit or rollback */
        uint64_t n_committed; /* rows committed; the caller reads and resets this */

        Reading reading;
        const OpenTable *read_table;
        size_t n_ranges;

        /* These are set when a request that the sender did not wait for has failed. */
        int spoiled;
        Error spoiled_error;
        bool flush_repairs, undo_repairs;

        Buffer fields;
} Dispatcher;

/* Frees the sink too. */
void dispatcher_done(Dispatcher *c);
/* Fills ANSWER, which stays empty if none is due. Returns -EPROTO for a malformed request, or -ECANCELED. */
int dispatcher_serve(Dispatcher *c, Cursor request, Buffer *answer);
