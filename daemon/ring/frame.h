#pragma once

/* Frames: the unit in which a segment is written and checked. Integers are little-endian.
 *
 *   offset  size  field
 *        0     8  checksum of the rest, seeded with the segment's salt and the frame's address
 *        8     4  n, the length of the payload
 *       12     4  type
 *       16     8  address of the segment's latest FRAME_TABLES before this frame, or 0
 *       24     8  floor; see segment.h
 *       32     8  position of the last transaction that ends in it; for a piece, that of the BEGIN at the source
 *       40     n  payload
 *
 * Each lap draws a new salt, so frames of an earlier lap fail the checksum. */

#include "ring/segment.h"

#define FRAME_HEADER_BYTES ((size_t) 40)

typedef enum FrameType {
        FRAME_WHOLE,      /* whole transactions; see record.h */
        FRAME_PIECE,      /* records of one large transaction */
        FRAME_LAST_PIECE, /* the rest of them */
        FRAME_TABLES,     /* a number and a definition for each table that the segment has not described yet */
        FRAME_END,        /* the next segment begins at the address after it */
        N_FRAME_TYPES,
} FrameType;

typedef struct Frame {
        FrameType type;
        uint32_t size;
        uint64_t tables;
        Position floor;
        Position position;
} Frame;

void frame_encode(const Frame *frame, const Segment *segment, uint64_t address, const char *payload,
                  char ret[FRAME_HEADER_BYTES]);
/* The result is not to be trusted before frame_is_whole(). */
Frame frame_decode(const char header[FRAME_HEADER_BYTES]);
/* BYTES is the header, followed by as many bytes as it says. */
bool frame_is_whole(const Segment *segment, uint64_t address, const char *bytes);
