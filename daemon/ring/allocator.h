#pragma once

/* The writing end of the ring as a row of segments: which are free, when to swap, when to borrow overflow files. */

#include "ring/frame.h"
#include "state/retention.h"

typedef struct RingAllocator {
        Ring ring;
        ServerStatus *status;
        ExtractorRecord record; /* the end of the last whole transaction, and the extractor's gauges */
        Position synced;        /* record.position when it was last durable */
        uint64_t synced_address;

        Segment *segments; /* an unbroken run, oldest first; the last is being written */
        size_t n_segments;
        int fd;
        uint64_t address; /* where the next frame goes */

        Retention holds;
        bool at_limit; /* it is overflowsize that stops it */
} RingAllocator;

/* Takes the ring back to its last synced end. The caller holds the extractor's lock. */
int ring_allocator_open(RingAllocator *s, const ServerConfig *server, ServerStatus *status, Error *error);
void ring_allocator_done(RingAllocator *s);

static inline const Segment *ring_allocator_segment(const RingAllocator *s) {
        return &s->segments[s->n_segments - 1];
}

/* Makes room for SIZE bytes of frames, whose floor is FLOOR. Returns 1 if that took a new segment, after which the
 * caller must ask again. -ENOBUFS if it has to wait for those before record.awaited. */
int ring_allocator_reserve(RingAllocator *s, uint64_t size, Position floor, Error *error);
int ring_allocator_append(RingAllocator *s, const Frame *frame, const char *payload, Error *error);
/* All that was appended is whole transactions. */
void ring_allocator_mark(RingAllocator *s);
/* Gives up all that follows the last whole transaction. */
int ring_allocator_rewind(RingAllocator *s, Error *error);

/* Makes the frames up to record.address durable, then the record. */
int ring_allocator_sync(RingAllocator *s, Error *error);

/* About how much can be written before the ring is full, going by the last look at who holds it. */
uint64_t ring_allocator_room(const RingAllocator *s);
/* After -ENOBUFS: whether another try may succeed. */
int ring_allocator_poll(RingAllocator *s, Error *error);
/* Removes the overflow files that have been sent. Returns the number of queue files that are free, and gives the
 * position that the holders of the next one have yet to reach. */
int ring_allocator_tidy(RingAllocator *s, Position *ret_awaited, Error *error);
