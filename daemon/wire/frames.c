#include "wire/frames.h"

#include "base/text.h"

#define MAGIC "hde"
#define GREETING_BYTES 8
#define SIZE_BYTES 4
#define BLOCK_BYTES (128 * KIB)
#define WINDOW_LOG_MAX 21
#define WINDOW_LOG 19
#define LEVEL 1

static void store_u32(void *p, uint32_t v) {
        v = htole32(v);
        memcpy(p, &v, sizeof v);
}

static uint32_t load_u32(const void *p) {
        uint32_t v;

        memcpy(&v, p, sizeof v);
        return le32toh(v);
}

static void put_u32(Buffer *b, uint32_t v) {
        store_u32(buffer_reserve(b, sizeof v), v);
        b->size += sizeof v;
}

void frames_put_greeting(Buffer *out) {
        buffer_put(out, MAGIC, sizeof MAGIC);
        put_u32(out, WIRE_VERSION_OLDEST | WIRE_VERSION_NEWEST << 16);
}

void frames_put_heartbeat(Buffer *out) {
        put_u32(out, 0);
}

void frame_encoder_done(FrameEncoder *e) {
        ZSTD_freeCCtx(e->zstd);
        *e = (FrameEncoder){};
}

static void compress(FrameEncoder *e, ZSTD_inBuffer in, ZSTD_EndDirective directive, Buffer *out) {
        size_t left;

        if (!e->zstd) {
                e->zstd = ZSTD_createCCtx();
                if (!e->zstd)
                        out_of_memory();
                (void) ZSTD_CCtx_setParameter(e->zstd, ZSTD_c_compressionLevel, LEVEL);
                (void) ZSTD_CCtx_setParameter(e->zstd, ZSTD_c_windowLog, WINDOW_LOG);
        }

        do {
                char *frame = buffer_reserve(out, SIZE_BYTES + FRAME_BYTES_MAX);
                ZSTD_outBuffer payload = {frame + SIZE_BYTES, FRAME_BYTES_MAX};

                /* With these parameters, nothing else can fail. */
                left = ZSTD_compressStream2(e->zstd, &payload, &in, directive);
                if (ZSTD_isError(left))
                        out_of_memory();
                if (payload.pos > 0) {
                        store_u32(frame, (uint32_t) payload.pos);
                        out->size += SIZE_BYTES + payload.pos;
                }
        } while (directive == ZSTD_e_flush ? left > 0 : in.pos < in.size);
        e->holds_back = directive != ZSTD_e_flush;
}

void frame_encoder_put(FrameEncoder *e, const void *data, size_t size, Buffer *out) {
        compress(e, (ZSTD_inBuffer){data, size}, ZSTD_e_continue, out);
}

void frame_encoder_begin(FrameEncoder *e, uint32_t message_bytes, Buffer *out) {
        char header[SIZE_BYTES];

        store_u32(header, message_bytes);
        frame_encoder_put(e, header, sizeof header, out);
}

void frame_encoder_flush(FrameEncoder *e, Buffer *out) {
        if (e->holds_back)
                compress(e, (ZSTD_inBuffer){}, ZSTD_e_flush, out);
}

void frame_decoder_done(FrameDecoder *d) {
        (void) share_set(&d->share, 0);
        ZSTD_freeDCtx(d->zstd);
        buffer_done(&d->in);
        buffer_done(&d->plain);
        free(d->fault);
        *d = (FrameDecoder){};
}

/* Replaces the decompressed data with REST, and gives the memory that it took back to the budget. */
static void replace_plain(FrameDecoder *d, Buffer rest) {
        buffer_done(&d->plain);
        d->plain = rest;
        d->plain_used = 0;
        (void) share_set(&d->share, 0);
}

static int refuse(FrameDecoder *d, char *fault, const char *hint) {
        replace_plain(d, (Buffer){});
        d->fault = fault;
        d->hint = hint;
        return -EBADMSG;
}

static int take_greeting(FrameDecoder *d) {
        if (d->in.size < GREETING_BYTES)
                return 0;
        if (memcmp(d->in.data, MAGIC, sizeof MAGIC) != 0)
                return refuse(d, xstrdup("it does not speak hde's protocol"), NULL);

        uint32_t versions = load_u32(d->in.data + sizeof MAGIC), oldest = versions & UINT16_MAX,
                 newest = versions >> 16;
        if (MAX(oldest, WIRE_VERSION_OLDEST) > MIN(newest, WIRE_VERSION_NEWEST))
                return refuse(d,
                              xasprintf("it speaks versions %" PRIu32 " to %" PRIu32
                                        " of hde's protocol, and this release %d to %d",
                                        oldest, newest, WIRE_VERSION_OLDEST, WIRE_VERSION_NEWEST),
                              "Upgrade hde at the end that has the lower versions.");

        d->zstd = ZSTD_createDCtx();
        if (!d->zstd)
                out_of_memory();
        (void) ZSTD_DCtx_setParameter(d->zstd, ZSTD_d_windowLogMax, WINDOW_LOG_MAX);
        d->in_used = GREETING_BYTES;
        d->greeted = true;
        return 1;
}

static int take_message(FrameDecoder *d, Cursor *ret) {
        size_t have = d->plain.size - d->plain_used;

        if (have < SIZE_BYTES)
                return 0;

        const char *at = d->plain.data + d->plain_used;
        uint32_t size = load_u32(at);
        if (size > d->message_bytes_max)
                return refuse(d,
                              xasprintf("it sent a message of %s, and the limit is %s", FORMAT_BYTES(size),
                                        FORMAT_BYTES(d->message_bytes_max)),
                              NULL);
        /* Reserve the whole message at once. Otherwise two large messages could each take a part of the budget, and
         * both be refused. */
        if (!share_set(&d->share, size))
                return refuse(d, xstrdup("the memory that all senders share has no room for its large change"),
                              BUDGET_HINT);
        if (have - SIZE_BYTES < size)
                return 0;

        *ret = cursor_of(at + SIZE_BYTES, size);
        d->plain_used += SIZE_BYTES + (size_t) size;
        return 1;
}

/* Takes a frame's header, or decompresses up to a block. Returns 0 if more must arrive for either. */
static int advance(FrameDecoder *d) {
        size_t have = d->in.size - d->in_used;

        if (d->frame_left == 0 && !d->holds_back) {
                if (have < SIZE_BYTES)
                        return 0;
                d->frame_left = load_u32(d->in.data + d->in_used);
                d->in_used += SIZE_BYTES;
                if (d->frame_left > FRAME_BYTES_MAX)
                        return refuse(d,
                                      xasprintf("it sent a frame of %s, and the limit is %s",
                                                FORMAT_BYTES(d->frame_left), FORMAT_BYTES(FRAME_BYTES_MAX)),
                                      NULL);
                return 1;
        }
        if (have == 0 && !d->holds_back)
                return 0;

        if (d->plain_used > 0)
                buffer_shift(&d->plain, d->plain_used);
        d->plain_used = 0;

        ZSTD_inBuffer in = {have > 0 ? d->in.data + d->in_used : NULL, MIN(have, d->frame_left)};
        ZSTD_outBuffer out = {buffer_reserve(&d->plain, BLOCK_BYTES), BLOCK_BYTES};
        size_t result = ZSTD_decompressStream(d->zstd, &out, &in);
        if (ZSTD_isError(result))
                return refuse(d, xasprintf("it sent a malformed frame (%s)", ZSTD_getErrorName(result)), NULL);

        d->in_used += in.pos;
        d->frame_left -= in.pos;
        d->plain.size += out.pos;
        d->holds_back = out.pos == out.size;
        return 1;
}

int frame_decoder_next(FrameDecoder *d, Cursor *ret) {
        int r = d->fault ? -EBADMSG : d->greeted ? 1 : take_greeting(d);

        /* The last message was a large one. */
        if (d->share.bytes > SHARE_FREE_BYTES && d->plain_used > 0) {
                Buffer rest = {};

                buffer_put(&rest, d->plain.data + d->plain_used, d->plain.size - d->plain_used);
                replace_plain(d, rest);
        }

        while (r > 0) {
                r = take_message(d, ret);
                if (r != 0)
                        return r;
                r = advance(d);
        }

        if (d->in_used > 0)
                buffer_shift(&d->in, d->in_used);
        if (d->plain_used > 0)
                buffer_shift(&d->plain, d->plain_used);
        d->in_used = d->plain_used = 0;
        return r;
}
