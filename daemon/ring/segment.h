#pragma once

/* The ring is a stream of frames, cut into segments. A segment is one use of a queue file, called a lap, or an overflow
 * file.
 *
 * Each segment and each frame has a floor. A reader at or past that position needs nothing that was written earlier.
 * The floor is the position of the previous transaction or, inside a transaction, the position that its BEGIN had at
 * the source. */

#include <systemd/sd-id128.h>

#include "change/position.h"
#include "config/config.h"

#define SEGMENT_HEADER_BYTES ((uint64_t) 4096)
/* The address of the ring's first byte. */
#define FIRST_ADDRESS ((uint64_t) 1)

typedef struct Segment {
        uint64_t file;     /* the queue file's number, from 1; 0 for an overflow file */
        uint64_t base;     /* the address of its first frame; 0 for a queue file that holds nothing */
        uint64_t previous; /* the base of the segment before it */
        uint64_t previous_file;
        Position floor;
        uint64_t salt; /* new for each lap */
} Segment;

/* Identifies the ring that a set of files belongs to. */
typedef struct Ring {
        const ServerConfig *server;
        sd_id128_t init_id;
} Ring;

static inline uint64_t segment_offset(const Segment *s, uint64_t address) {
        return SEGMENT_HEADER_BYTES + address - s->base;
}

char *segment_path(const Ring *ring, const Segment *s);

/* Allocates the queue files, whose first segment follows POSITION and begins at ADDRESS. Replaces no file. */
int ring_create(const Ring *ring, Position position, uint64_t address, Error *error);
/* Removes the overflow files, the layout, and the queue files, both those that it names and those in the
 * server's folder. */
int ring_remove(const ServerConfig *server, Error *error);
/* Removes the file only if it is a queue file that hde created for a server of this name. */
int ring_remove_file(const ServerConfig *server, const char *path, Error *error);
/* Whether the queue file of this number is where it is configured to be. */
bool ring_has_file(const Ring *ring, uint64_t file);

/* Opens the file that S names, and fills in the rest of S from its header. Returns the descriptor. An overflow file
 * that is gone gives -ENOENT. */
int segment_open(const Ring *ring, Segment *s, int flags, Error *error);
/* Durably writes the header, with a new salt, making the file if it is an overflow file. Returns the descriptor. */
int segment_begin(const Ring *ring, Segment *s, Error *error);
/* Removes an overflow file, or marks a queue file as holding nothing. */
int segment_discard(const Ring *ring, const Segment *s, Error *error);

/* Lists all segments on disk, by ascending base. *ret_first and *ret_last are the indices of the sequence without gaps
 * that ends with the segment that holds ADDRESS. The caller frees the array. */
int segments_list(const Ring *ring, uint64_t address, Segment **ret, size_t *ret_n, size_t *ret_first, size_t *ret_last,
                  Error *error);

/* Adds the overflow files, with only their bases filled in. */
int segments_list_overflow(const ServerConfig *server, Segment **segments, size_t *n, Error *error);

/* Fills ERROR with the message "PATH WHAT." and a hint on how to recover. */
int segment_damaged(const Ring *ring, const Segment *s, const char *what, Error *error);
