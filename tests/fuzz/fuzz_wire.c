/* What a peer sends: frames, the zstd stream in them, and the messages in that.
 *
 * The first byte chooses. If it is even, the rest is the stream as it comes out of TLS. If it is odd, the rest is
 * messages, each after a byte of length, which are framed here and must come out as they went in. The byte's other bits
 * give the size of the pieces in which the stream arrives. */

#include "change/origin.h"
#include "sink/remote/protocol.h"
#include "wire/frames.h"

#define MESSAGE_BYTES_MAX MIB
#define MESSAGES_MAX 1000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition) {
        if (!condition)
                abort();
}

/* Whatever is taken must be good to read, and encode to what is taken again. */
static void decode_rows(CallType type, Cursor *c, const Table *table) {
        _cleanup_free_ Value *values = xnew0(Value, 2 * table->n_columns + 1);
        _cleanup_(buffer_done) Buffer again = {};

        for (int round = 0; round < 2; round++) {
                _cleanup_free_ Cursor *rows = NULL;
                Cursor in = round == 0 ? *c : cursor_of(again.data, again.size);
                Transaction transaction;
                Change change;
                RowSet set;

                if (type == CALL_WRITE)
                        change_decode(&in, table, values, &transaction, &change);
                else
                        rows = set_decode(&in, table, values, &set);

                require(round == 0 || cursor_is_done(&in));
                if (round > 0 || !cursor_is_done(&in))
                        return;
                if (type == CALL_WRITE)
                        change_encode(table, &change, &again);
                else
                        set_encode(&set, &again);
        }
}

static void validate(Table *table) {
        static const DestinationConfig destination = {.name = "far"};
        const SinkOps *ops = sink_find(&(Endpoint){.scheme = "postgresql"}, NULL);

        (void) ops->ddl->validate(&(Sink){ops, {.destination = &destination}}, table, NULL);
}

/* An origin that is accepted must stay valid when a sender adds its source to it. */
static void decode_origin(Cursor *c) {
        _cleanup_free_ char *origin = origin_decode(c), *names = origin_describe(origin);
        _cleanup_free_ char *longer = origin_append(origin, 1, names), *found = origin_find(longer, 1);

        require(found && origin_is_valid(longer, strlen(longer)) == (origin_length(origin) < ORIGIN_DATABASES_MAX));
}

/* OPEN is the table that rows are for. */
static void decode_message(Cursor c, OwnedSpec *open) {
        _cleanup_(owned_alteration_done) OwnedAlteration alteration = {};
        _cleanup_(owned_key_range_done) OwnedKeyRange keys = {};
        _cleanup_(owned_place_done) OwnedPlace place = {};
        _cleanup_(progress_done) Progress progress = {};
        _cleanup_(hello_done) Hello hello = {};
        _cleanup_(error_done) Error error = {};
        uint8_t type = cursor_u8(&c);
        SinkSequence sequence = {};
        HashRanges ranges;

        switch (type) {
        case CALL_HELLO:
                hello_decode(&c, &hello);
                require(c.bad || !strpbrk(hello.server, "./'"));
                break;
        case CALL_OPEN_TABLE:
                owned_spec_done(open);
                spec_decode(&c, open);
                if (c.bad)
                        owned_spec_done(open);
                else
                        validate(open->table);
                break;
        case CALL_WRITE:
        case CALL_WRITE_SET:
                if (open->table)
                        decode_rows(type, &c, open->table);
                break;
        case CALL_COMMIT:
                progress_decode(&c, &progress);
                FOREACH_ARRAY(entry, progress.tables.entries, c.bad ? 0 : progress.tables.n_entries)
                        require(stored_checkpoints_find(&progress.tables, entry->id) == entry);
                break;
        case CALL_SET_ORIGIN:
                decode_origin(&c);
                break;
        case CALL_ALTER:
                alteration_decode(&c, &alteration);
                if (!c.bad)
                        validate(alteration.parts);
                break;
        case CALL_SET_SEQUENCE:
                place_decode(&c, &place);
                break;
        case CALL_FIND_SEQUENCE:
                sequence_decode(&c, &sequence);
                free(sequence.label);
                break;
        case CALL_SCAN:
                key_range_decode(&c, &keys);
                if (!c.bad && open->table)
                        require(key_range_find_column(&keys.range, open->table) < (int) open->table->n_columns);
                ranges_decode(&c, &ranges);
                break;
        default:
                require(failure_decode(&c, &error) != -ECANCELED);
        }
}

static bool next_plain(Cursor *plain, Cursor *ret) {
        size_t size = cursor_u8(plain);

        *ret = cursor_of(cursor_take(plain, size), size);
        return !plain->bad;
}

static void frame(Cursor plain, Buffer *out) {
        _cleanup_(frame_encoder_done) FrameEncoder encoder = {};

        frames_put_greeting(out);
        for (Cursor message; next_plain(&plain, &message);) {
                frame_encoder_begin(&encoder, (uint32_t) cursor_left(&message), out);
                frame_encoder_put(&encoder, message.at, cursor_left(&message), out);
                if (cursor_left(&message) % 4 == 0) {
                        frame_encoder_flush(&encoder, out);
                        frames_put_heartbeat(out);
                }
        }
        frame_encoder_flush(&encoder, out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        _cleanup_(frame_decoder_done) FrameDecoder decoder = {.message_bytes_max = MESSAGE_BYTES_MAX};
        _cleanup_(owned_spec_done) OwnedSpec open = {};
        _cleanup_(buffer_done) Buffer framed = {};
        Cursor stream = cursor_of(data, size), plain, message, expected;
        uint8_t choice = cursor_u8(&stream);
        bool ours = choice & 1;
        size_t n_messages = 0;
        int r = 0;

        plain = stream;
        if (ours) {
                frame(plain, &framed);
                stream = cursor_of(framed.data, framed.size);
        }

        while (r == 0 && cursor_left(&stream) > 0) {
                size_t piece = MIN(cursor_left(&stream), (size_t) choice / 2 + 1);

                buffer_put(&decoder.in, cursor_take(&stream, piece), piece);
                while ((r = frame_decoder_next(&decoder, &message)) > 0 && n_messages++ < MESSAGES_MAX) {
                        require(!ours ||
                                (next_plain(&plain, &expected) && cursor_left(&expected) == cursor_left(&message) &&
                                 memcmp(expected.at, message.at, cursor_left(&message)) == 0));
                        decode_message(message, &open);
                }
                require(decoder.plain.capacity <= 2 * MESSAGE_BYTES_MAX);
        }

        require(!ours || r > 0 || (r == 0 && !next_plain(&plain, &expected)));
        return 0;
}
