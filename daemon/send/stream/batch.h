#pragma once

/* The stream: delivers the ring's transactions to the destination, many at a time. */

#include "send/stream/recovery.h"

typedef struct Stream {
        Session *session;
        Recovery recovery;
        Position ceiling; /* set by the caller: no later transaction is applied; APPLY_LIMIT_NONE if there is none */
        Position limit;   /* the lower of `ceiling` and the position at which hdectl verify has paused the sender */
} Stream;

typedef enum BatchResult {
        BATCH_CAUGHT_UP, /* the ring was read to its end */
        BATCH_MORE,      /* the ring may have more */
        BATCH_REPLAY,    /* the batch has failed, and the next call reads it again in another way */
} BatchResult;

/* Brings stream->limit up to date. It must be called after each read of the ring's end, so that no transaction that is
 * newer than a pause is applied. */
void batch_read_limit(Stream *stream);
/* Applies the next source transactions in one destination transaction. A remote destination may get several, whose
 * commits overlap. No commit is pending on return. Returns a BatchResult. */
int batch_apply(Stream *stream, uint64_t until_usec, Error *error);
/* Advances past transactions that have nothing for the destination, without connecting to it. Returns 1 at the first
 * transaction that has something, and 0 at the ring's end. */
int batch_skim(Session *s, Error *error);
