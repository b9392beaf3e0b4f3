#pragma once

/* Reads and checks the ring's frames by address, from one segment to the next. */

#include "ring/frame.h"
#include "state/server_status.h"

typedef struct FrameReader {
        Ring ring;
        ServerStatus *status;
        uint64_t generation; /* the extractor's, when `end` was learnt */
        uint64_t end;        /* nothing is read from here on */
        uint64_t synced;

        Segment segment; /* the open one, if fd >= 0 */
        int fd;
        Buffer window; /* bytes of that segment */
        uint64_t window_address;
} FrameReader;

void frame_reader_init(FrameReader *r, const ServerConfig *server, ServerStatus *status);
void frame_reader_done(FrameReader *r);

/* Learns where the ring ends. -ERESTART if the extractor has restarted since the last call. */
int frame_reader_refresh(FrameReader *r, ExtractorRecord *ret, Error *error);

int frame_reader_open(FrameReader *r, const Segment *segment, Error *error);
/* Opens the segment that begins at ADDRESS, just after a FRAME_END. */
int frame_reader_open_next(FrameReader *r, uint64_t address, Error *error);

/* The frame at ADDRESS in the open segment; its payload is valid until the next call. -EBADMSG if it is damaged,
 * -ERANGE if its file was used again, and -ERESTART if the extractor has taken it back. */
int frame_reader_get(FrameReader *r, uint64_t address, Frame *ret, Cursor *ret_payload, Error *error);

/* For a segment that was not found: -EBADMSG if it should be there, else -ERANGE. */
int frame_reader_explain_gap(FrameReader *r, Error *error);
/* Fills ERROR for a reader that the extractor has passed. */
int ring_overtaken(const ServerConfig *server, Error *error);
