#pragma once

/* Manages the ring's segments for the writer. It decides which are free, when to swap to the next queue file, and when
 * to use overflow files. */

#include "ring/frame.h"
#include "state/retention.h"

typedef struct RingAllocator {
        Ring ring;
        ServerStatus *status;
        ExtractorRecord record; /* the end of the last whole transaction, and the extractor's counters */
        ResumeToken token;      /* for record.position; may be empty */
        Position synced;        /* record.position when it was last durable */
        uint64_t synced_address;

        Segment *segments; /* those in use, without gaps and oldest first; the last is being written */
        size_t n_segments;
        int fd;
        uint64_t address; /* where the next frame goes */

        Retention holds;
        bool at_limit; /* the writer is blocked by overflowsize */
} RingAllocator;

/* Takes the ring back to its last synced end. The caller holds the extractor's lock. */
int ring_allocator_open(RingAllocator *s, const ServerConfig *server, ServerStatus *status, Error *error);
void ring_allocator_done(RingAllocator *s);

static inline const Segment *ring_allocator_segment(const RingAllocator *s) {
        return &s->segments[s->n_segments - 1];
}

/* Makes room for SIZE bytes of frames, whose floor is FLOOR. Returns 1 if that took a new segment, after which the
 * caller must ask again. Fails with -ENOBUFS if the writer has to wait for the destinations that are before
 * record.awaited. */
int ring_allocator_reserve(RingAllocator *s, uint64_t size, Position floor, Error *error);
int ring_allocator_append(RingAllocator *s, const Frame *frame, const char *payload, Error *error);
/* Records that the frames appended so far end with a whole transaction. */
void ring_allocator_mark(RingAllocator *s);
/* Discards all that follows the last whole transaction. */
int ring_allocator_rewind(RingAllocator *s, Error *error);

/* Makes the frames up to record.address durable, then the token, then the record. */
int ring_allocator_sync(RingAllocator *s, Error *error);

/* Estimates how much can be written before the ring is full, from the destinations' positions as they were last
 * read. */
uint64_t ring_allocator_room(const RingAllocator *s);
/* Called after -ENOBUFS. Returns whether another try may succeed. */
int ring_allocator_poll(RingAllocator *s, Error *error);
/* Removes the overflow files that have been sent. Returns the number of free queue files, and gives the position that
 * the destinations must reach to free the next one. */
int ring_allocator_tidy(RingAllocator *s, Position *ret_awaited, Error *error);
