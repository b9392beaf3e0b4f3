#pragma once

/* What goes through TLS between a sender and a receiver, in each direction. No I/O. Integers are little-endian.
 *
 *   greeting  "hde\0", then the oldest and the newest version that this end speaks, in 2 bytes each
 *   frames    each 4 bytes of n, at most FRAME_BYTES_MAX, and then n bytes. An empty one is a sign of life.
 *
 * The frames' bytes together are one zstd stream, with a window of at most 2 MiB. It holds messages, each 4 bytes of n
 * and then n bytes, so a message may span many frames and a frame hold many messages.
 *
 * The connection has the newest version that both ends speak. A sender does not wait to learn that, so in every version
 * its greeting and its first message have the form of its oldest, with any later fields at the end of that message. */

#include <zstd.h>

#include "base/buffer.h"
#include "wire/memory_budget.h"

#define WIRE_VERSION_OLDEST 2
#define WIRE_VERSION_NEWEST 2
#define FRAME_BYTES_MAX (256 * KIB)

void frames_put_greeting(Buffer *out);
void frames_put_heartbeat(Buffer *out);

typedef struct FrameEncoder {
        ZSTD_CCtx *zstd;
        bool holds_back; /* the compressor has data that is in no frame yet */
} FrameEncoder;

void frame_encoder_done(FrameEncoder *e);
/* Each adds whole frames to OUT, if any are due. A message is its size, and then that many bytes in any pieces. */
void frame_encoder_begin(FrameEncoder *e, uint32_t message_bytes, Buffer *out);
void frame_encoder_put(FrameEncoder *e, const void *data, size_t size, Buffer *out);
void frame_encoder_flush(FrameEncoder *e, Buffer *out);

/* It never holds more than `in`, one message and one block, however well the stream is compressed. */
typedef struct FrameDecoder {
        Buffer in; /* the caller adds what arrives */
        uint64_t message_bytes_max;
        Share share; /* the memory reserved for that message */
        char *fault; /* why the stream is refused, as in "it sent ..." */
        const char *hint;

        ZSTD_DCtx *zstd;
        bool greeted;
        bool holds_back;
        size_t frame_left, in_used, plain_used;
        Buffer plain;
} FrameDecoder;

void frame_decoder_done(FrameDecoder *d);
/* Returns 1 with a message that is valid until the next call, or 0 if more must arrive. Once the stream is found
 * malformed, every call fails with -EBADMSG. */
int frame_decoder_next(FrameDecoder *d, Cursor *ret);
