#pragma once

/* Reads whole transactions from the ring, in order, while the extractor writes it. */

#include "change/change.h"
#include "state/server_status.h"

typedef struct RingReader RingReader;

/* Borrows SERVER and STATUS. */
RingReader *ring_reader_new(const ServerConfig *server, ServerStatus *status);
RingReader *ring_reader_free(RingReader *r);
DEFINE_CLEANUP(RingReader *, ring_reader_free)

/* Positions the reader at the first transaction after AFTER. ADDRESS is a hint of where that was last time, or 0. Fails
 * with -ERANGE and MSG_QUEUE_OVERTAKEN if the ring no longer has that position. */
int ring_reader_seek(RingReader *r, Position after, uint64_t address, Error *error);
/* Gives the oldest position that ring_reader_seek() accepts. */
int ring_reader_oldest(RingReader *r, Position *ret, Error *error);

/* Reads how far the ring is written now. Reading stops there until the next refresh. RET may be NULL. This and
 * ring_reader_next() fail with -ERESTART if the reader has lost its place, as when the extractor restarts; the caller
 * must then seek. */
int ring_reader_refresh(RingReader *r, ExtractorRecord *ret, Error *error);
/* Gives a BEGIN, CHANGE, SCHEMA or COMMIT event. Returns 0 at the end, which is never inside a transaction. The address
 * of a change's table stays the same, and stands for the same definition, for as long as the reader lives. */
int ring_reader_next(RingReader *r, Event *ret, Error *error);

/* Between transactions, these return the position up to which everything was read, and the address for a later seek. */
Position ring_reader_position(const RingReader *r);
uint64_t ring_reader_address(const RingReader *r);
/* The stamp of the last whole transaction with changes, if that is at POSITION; else STAMP_NO_TRANSACTION. */
uint64_t ring_reader_stamp(const RingReader *r, Position position);

/* Gives the commit time of the oldest transaction after AFTER. Returns 0 if the ring has none, else 1. Moves the
 * reader. */
int ring_reader_peek_time(RingReader *r, Position after, uint64_t address, uint64_t *ret_usec, Error *error);
