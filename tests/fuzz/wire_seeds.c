/* The seeds of fuzz_wire.c: one message of each kind, both as it is and as a stream. */

#include "base/strv.h"
#include "fuzz.h"
#include "sink/remote/protocol.h"
#include "wire/frames.h"

/* Pieces of 64 bytes. */
#define AS_STREAM 126
#define AS_MESSAGES 127

static void put_message(Buffer *b, uint8_t type, const Table *table) {
        const Value row[] = {value_of("1", 1), {.state = VALUE_NULL}};
        const SinkTableSpec spec = {table};
        const Cursor encoded = cursor_of("\3"
                                         "1\0",
                                         3);
        const SampleState *s = fuzz_state();

        buffer_putc(b, (char) type);
        switch (type) {
        case CALL_HELLO:
                hello_encode("far", &(SinkSpec){s->config, s->server, s->config->destinations, "shop"}, b);
                break;
        case CALL_OPEN_TABLE:
                spec_encode(&spec, b);
                break;
        case CALL_WRITE:
                change_encode(table, &(Change){OP_UPDATE, table, row, row, &(Transaction){1, 2, 3}}, b);
                break;
        case CALL_WRITE_SET:
                set_encode(&(RowSet){OP_INSERT, table, &encoded, 1}, b);
                break;
        case CALL_COMMIT:
                progress_encode(&(Progress){.position = 1,
                                            .tables = {"format 2", (StoredCheckpoint[]){{1, 2, "text"}, {3}}, 2}},
                                b);
                break;
        case CALL_SET_ORIGIN:
                buffer_put_string(b, "0123456789abcdef shop\n");
                break;
        case CALL_ALTER:
                alteration_encode(&(Alteration){.kind = ALTER_ADD_COLUMN, .spec = &spec, .column = table->columns}, b);
                break;
        case CALL_SET_SEQUENCE:
                place_encode(&(SequencePlace){"public", "item", "id"}, b);
                break;
        case CALL_FIND_SEQUENCE:
                sequence_encode(&(SinkSequence){.label = "public.item_id_seq"}, b);
                break;
        case CALL_SCAN:
                key_range_encode(&(KeyRange){"id", "1", "20"}, b);
                ranges_encode(&(HashRanges){.n_ranges = 8, .wanted = (uint8_t[]){5}}, b);
                break;
        default:
                failure_encode(-EIO, &(Error){MSG_DESTINATION_REJECTED, "No.", "Because.", "Mend it."}, b);
        }
}

static void put_seed(Seeds *seeds, const Table *table, uint8_t type, char form) {
        _cleanup_(frame_encoder_done) FrameEncoder encoder = {};
        Buffer *seed = ARRAY_ADD(seeds->inputs, seeds->n_inputs);
        const uint8_t types[] = {CALL_OPEN_TABLE, type};

        buffer_putc(seed, form);
        if (form == AS_STREAM)
                frames_put_greeting(seed);

        FOREACH_ARRAY(t, types, ELEMENTSOF(types)) {
                _cleanup_(buffer_done) Buffer message = {};

                put_message(&message, *t, table);
                must(message.size <= UINT8_MAX);
                if (form == AS_STREAM) {
                        frame_encoder_begin(&encoder, (uint32_t) message.size, seed);
                        frame_encoder_put(&encoder, message.data, message.size, seed);
                        frame_encoder_flush(&encoder, seed);
                } else {
                        buffer_putc(seed, (char) message.size);
                        buffer_put(seed, message.data, message.size);
                }
        }
}

void fuzz_put_seeds(Seeds *seeds) {
        static const uint8_t types[] = {
                CALL_HELLO,        CALL_WRITE,         CALL_WRITE_SET, CALL_COMMIT,     CALL_ALTER,
                CALL_SET_SEQUENCE, CALL_FIND_SEQUENCE, CALL_SCAN,      CALL_SET_ORIGIN, N_CALLS};
        _cleanup_(table_freep) Table *table = table_new(7, "postgresql", "public", "item");

        table_add_column(table, &(Column){"id", "numeric(10,2)", 1, KIND_DECIMAL, true, 1});
        table_add_column(table, &(Column){"mood", "public.mood[]", 2, KIND_OTHER});
        *ARRAY_ADD(table->types, table->n_types) =
                user_type_copy(&(UserType){1, TYPE_ENUM, "public", "public.mood", NULL, &(TypePart){1, "a"}, 1});
        table->identity = IDENTITY_KEY;
        table->last_id = 2;

        FOREACH_ARRAY(type, types, ELEMENTSOF(types)) {
                put_seed(seeds, table, *type, AS_STREAM);
                put_seed(seeds, table, *type, AS_MESSAGES);
        }
}
