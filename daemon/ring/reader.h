#pragma once

/* Reads whole transactions from the ring, in order, while the extractor writes it. */

#include "change/change.h"
#include "state/server_status.h"

typedef struct RingReader RingReader;

/* Borrows SERVER and STATUS. */
RingReader *ring_reader_new(const ServerConfig *server, ServerStatus *status);
RingReader *ring_reader_free(RingReader *r);
DEFINE_CLEANUP(RingReader *, ring_reader_free)

/* Goes on with the first transaction after AFTER. ADDRESS is where that was last time, or 0. -ERANGE, with
 * MSG_QUEUE_OVERTAKEN, if the ring does not reach back so far. */
int ring_reader_seek(RingReader *r, Position after, uint64_t address, Error *error);
/* The oldest position that ring_reader_seek() takes. */
int ring_reader_oldest(RingReader *r, Position *ret, Error *error);

/* Looks how far the ring is written now; reading ends there until the next look. RET may be NULL. This and
 * ring_reader_next() give -ERESTART if the reader has lost its place, as when the extractor restarts: the caller must
 * seek. */
int ring_reader_refresh(RingReader *r, ExtractorRecord *ret, Error *error);
/* A BEGIN, CHANGE or COMMIT; 0 at the end, which is never inside a transaction. A table's address stays the same, and
 * stands for the same definition, for as long as the reader lives. */
int ring_reader_next(RingReader *r, Event *ret, Error *error);

/* Between transactions: the position up to which all was read, and the address for a later seek. */
Position ring_reader_position(const RingReader *r);
uint64_t ring_reader_address(const RingReader *r);
/* The stamp of the last whole transaction that was read, if that is at POSITION; else STAMP_NO_TRANSACTION. */
uint64_t ring_reader_stamp(const RingReader *r, Position position);

/* When the oldest transaction after AFTER was committed. Returns 0 if the ring has none, else 1. Moves the reader. */
int ring_reader_peek_time(RingReader *r, Position after, uint64_t address, uint64_t *ret_usec, Error *error);
