/* The decoder, on messages that no sound source sends. It knows one table already, and so needs no connection. */

#include "fixture.h"
#include "source/postgresql/pgoutput.h"

typedef struct Bytes {
        const char *data;
        size_t size;
} Bytes;

#define BYTES(text) \
        { (text), sizeof(text) - 1 }

#define ZERO "\0\0\0\0\0\0\0\0"
#define BEGIN "B\0\0\0\0\0\0\2\0" ZERO "\0\0\0\7"
#define COMMIT(end) "C\0" ZERO "\0\0\0\0\0\0" end ZERO
#define KNOWN "\0\0\0\1"
#define UNKNOWN "\0\0\0\2"
#define ROW "\0\1t\0\0\0\1x"

typedef struct Reading {
        ServerConfig server;
        PgSource source;
        Decoder decoder;
        Table *table;
        Event event;
        Error error;
} Reading;

static void reading_init(Reading *r, Position after) {
        Relation *relation = xnew0(Relation, 1);

        r->server.name = "shop";
        r->source.source.server = &r->server;
        r->decoder = (Decoder){.source = &r->source, .position = after};
        relation->table = r->table = table_new(1, "postgresql", "public", "item");
        table_add_column(r->table, &(Column){.name = "id", .type = "text", .key = 1});
        map_put(&r->decoder.relations, 1, relation);
        r->decoder.values = xnew0(Value, r->decoder.n_values = 3);
}

static void reading_done(Reading *r) {
        decoder_done(&r->decoder);
        table_free(r->table);
        error_done(&r->error);
}

static int decode(Reading *r, Bytes message) {
        return decoder_decode(&r->decoder, cursor_of(message.data, message.size), &r->event, &r->error);
}

static void assert_malformed(Reading *r, Bytes message) {
        assert_int_equal(decode(r, message), -EBADMSG);
        assert_int_equal(r->error.code, MSG_SOURCE_DATA);
        assert_contains(r->error.message, "shop sent a malformed message after position 0/100");
        assert_contains(r->error.hint, "start the extractor again");
        assert_int_equal(r->decoder.position, 0x100);
}

static void test_malformed_message_is_refused_and_the_position_stays(void **state) {
        static const Bytes outside[] = {BYTES(""), BYTES("B\0"), BYTES("I" KNOWN "N" ROW), BYTES(COMMIT("\3\0"))};
        static const Bytes inside[] = {
                BYTES(BEGIN),
                BYTES("Z"),
                BYTES("C\0"),
                BYTES(COMMIT("\1\377")), /* ends before it begins */
                BYTES("R" UNKNOWN "public\0item\0d\0\1"),
                BYTES("I" UNKNOWN "N" ROW),
                BYTES("I" KNOWN "K" ROW),
                BYTES("I" KNOWN "N\0\2nn"),
                BYTES("I" KNOWN "N\0\1b\0\0\0\1x"),
                BYTES("I" KNOWN "N\0\1t\0\0\0\2x"),
                BYTES("U" KNOWN "K" ROW),
                BYTES("D" KNOWN "N" ROW),
                BYTES("T\0\0\0\1\0" UNKNOWN),
                BYTES("T\0\0\0\2\0" KNOWN),
        };

        FOREACH_ARRAY(message, outside, ELEMENTSOF(outside)) {
                _cleanup_(reading_done) Reading r = {};

                reading_init(&r, 0x100);
                assert_malformed(&r, *message);
        }
        FOREACH_ARRAY(message, inside, ELEMENTSOF(inside)) {
                _cleanup_(reading_done) Reading r = {};

                reading_init(&r, 0x100);
                assert_int_equal(decode(&r, (Bytes) BYTES(BEGIN)), 1);
                assert_malformed(&r, *message);
        }
}

static void test_transaction_that_comes_twice_is_given_once(void **state) {
        static const Bytes transaction[] = {BYTES(BEGIN), BYTES("I" KNOWN "N" ROW), BYTES("T\0\0\0\1\0" KNOWN),
                                            BYTES(COMMIT("\3\0"))};
        _cleanup_(reading_done) Reading r = {};

        reading_init(&r, 0x200);
        for (int n_events = 1; n_events >= 0; n_events--) {
                FOREACH_ARRAY(message, transaction, ELEMENTSOF(transaction)) {
                        assert_int_equal(decode(&r, *message), n_events);
                        assert_int_equal(decoder_next_queued(&r.decoder, &r.event), 0);
                }
                assert_int_equal(r.decoder.position, 0x300);
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_malformed_message_is_refused_and_the_position_stays),
                cmocka_unit_test(test_transaction_that_comes_twice_is_given_once),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
