#pragma once

/* Reads and checks the ring's frames by address, from one segment to the next. */

#include "ring/frame.h"
#include "state/server_status.h"

typedef struct FrameReader {
        Ring ring;
        ServerStatus *status;
        uint64_t generation; /* the extractor's generation when `end` was read */
        uint64_t end;        /* nothing is read from here on */
        uint64_t synced;

        Segment segment; /* the open segment, if fd >= 0 */
        int fd;
        Buffer window; /* bytes of that segment */
        uint64_t window_address;
} FrameReader;

void frame_reader_init(FrameReader *r, const ServerConfig *server, ServerStatus *status);
void frame_reader_done(FrameReader *r);

/* Reads where the ring ends. Fails with -ERESTART if the extractor has restarted since the last call. */
int frame_reader_refresh(FrameReader *r, ExtractorRecord *ret, Error *error);

int frame_reader_open(FrameReader *r, const Segment *segment, Error *error);
/* Opens the segment that begins at ADDRESS, just after a FRAME_END. */
int frame_reader_open_next(FrameReader *r, uint64_t address, Error *error);

/* Gives the frame at ADDRESS in the open segment. Its payload is valid until the next call. Fails with -EBADMSG if the
 * frame is damaged, -ERANGE if its file has been reused, and -ERESTART if the extractor has discarded it. */
int frame_reader_get(FrameReader *r, uint64_t address, Frame *ret, Cursor *ret_payload, Error *error);

/* Explains why a segment was not found. Returns -EBADMSG if it should exist, and -ERANGE if its file has been
 * reused. */
int frame_reader_explain_gap(FrameReader *r, Error *error);
/* Fills ERROR for a reader whose next changes the extractor has overwritten. */
int ring_overtaken(const ServerConfig *server, Error *error);
