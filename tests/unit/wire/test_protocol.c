/* The protocol between a sender and a receiver, without a connection. */

#include "fixture.h"

#include "base/strv.h"
#include "sink/remote/protocol.h"
#include "wire/frames.h"

static Table *sample_table(void) {
        Table *table = table_new(7, "postgresql", "s", "t");

        table_add_column(table, &(Column){"id", "int", 1, KIND_INTEGER, true, 1});
        table_add_column(table, &(Column){"v", "text", 2, KIND_TEXT});
        table->identity = IDENTITY_KEY;
        table->last_id = 2;
        return table;
}

#define assert_bytes(buffer, expected)                                         \
        do {                                                                   \
                assert_int_equal((buffer)->size, sizeof(expected) - 1);        \
                assert_memory_equal((buffer)->data, expected, (buffer)->size); \
                buffer_reset(buffer);                                          \
        } while (0)

#define assert_numbered(first, ...)                                \
        do {                                                       \
                const int numbers[] = {__VA_ARGS__};               \
                for (size_t i = 0; i < ELEMENTSOF(numbers); i++)   \
                        assert_int_equal(numbers[i], (first) + i); \
        } while (0)

/* Released receivers and senders read just this. A change needs a new version beside it. */
static void test_version_2_keeps_its_numbers(void **state) {
        assert_numbered(1, CALL_HELLO, CALL_GOODBYE, CALL_CHECK, CALL_PROGRESS, CALL_INSPECT, CALL_OPEN_TABLE,
                        CALL_CLOSE_TABLE, CALL_WRITE, CALL_WRITE_SET, CALL_FLUSH, CALL_COMMIT, CALL_ROLLBACK,
                        CALL_ALTER, CALL_CLEAR, CALL_SET_SAVEPOINT, CALL_ROLLBACK_TO_SAVEPOINT, CALL_FIND_SEQUENCE,
                        CALL_SET_SEQUENCE, CALL_SCAN, CALL_SCAN_NEXT, CALL_SUM_BEGIN, CALL_SUM_END,
                        CALL_OPEN_TABLE_AHEAD, CALL_INSTANCE, CALL_SET_ORIGIN, CALL_JOIN, CALL_HAS_ROWS);
        assert_numbered(0, PROGRESS_READ, PROGRESS_READ_POSITION, PROGRESS_SNAPSHOT, PROGRESS_CLAIM,
                        PROGRESS_CLAIM_AFRESH);
        assert_numbered(0, __builtin_ctz(SINK_TABLES), __builtin_ctz(SINK_SAVEPOINTS), __builtin_ctz(SINK_SEQUENCES),
                        __builtin_ctz(SINK_ORIGIN), __builtin_ctz(SINK_SETS), __builtin_ctz(SINK_AT_LEAST_ONCE),
                        __builtin_ctz(SINK_PARALLEL));
        assert_numbered(1, ANSWER_WELCOME, ANSWER_DONE, ANSWER_FAILED, ANSWER_SPOILED, ANSWER_DISMISSED);
        assert_numbered(0, ALTER_TYPE, ALTER_SET_TYPE_ASIDE, ALTER_DROP_TYPE, ALTER_RENAME_TABLE, ALTER_RENAME_COLUMN,
                        ALTER_ADD_COLUMN, ALTER_RETYPE_COLUMN, ALTER_RELAX_COLUMN, ALTER_KEY, ALTER_ANALYZE,
                        ALTER_PARTITIONS, ALTER_INHERIT, ALTER_DISINHERIT, ALTER_RETIRE_COLUMN, ALTER_LIST_DEPENDENTS,
                        ALTER_HAND_OVER_TABLE, ALTER_HAND_OVER_COLUMN);
        assert_numbered(0, KIND_OTHER, KIND_TEXT, KIND_BOOLEAN, KIND_INTEGER, KIND_FLOAT, KIND_DECIMAL, KIND_BYTES,
                        KIND_DATE, KIND_TIME, KIND_TIMESTAMP, KIND_TIMESTAMPTZ, KIND_INTERVAL, KIND_PADDED_TEXT);
        assert_numbered(0, OP_INSERT, OP_UPDATE, OP_DELETE, OP_TRUNCATE, OP_READ);
        assert_numbered(0, IDENTITY_NONE, IDENTITY_KEY, IDENTITY_FULL);
        assert_numbered(0, SEQUENCE_MISSING, SEQUENCE_FOUND, SEQUENCE_NEEDLESS);
        assert_numbered(0, SAME_TEXT, SAME_NUMBER, SAME_DOUBLE, SAME_UNPADDED);
}

static void test_version_2_keeps_its_bytes(void **state) {
        const Value before[] = {value_of("1", 1), {.state = VALUE_ABSENT}};
        const Value after[] = {value_of("2", 1), {.state = VALUE_NULL}};
        _cleanup_(table_freep) Table *table = sample_table();
        _cleanup_(buffer_done) Buffer b = {};

        frames_put_greeting(&b);
        assert_bytes(&b, "hde\0\2\0\2\0");
        spec_encode(&(SinkTableSpec){table, "v"}, &b);
        assert_bytes(&b, "\0\2\0\7\13postgresql\2s\2t\1\0\2\0\0"
                         "\2\3id\4int\1\3\1\1\0\0\0\0\0\0\0\0\0\2v\5text\2\1\0\0\0\0\0\0\0\0\0\0\0"
                         "\0\0\0\2v");
        change_encode(table, &(Change){OP_UPDATE, table, before, after, &(Transaction){4, 5, 6}, 7}, &b);
        assert_bytes(&b, "\1\3\4\5\6\7\0031\1\0032\0");
        set_encode(&(RowSet){OP_DELETE, table, (Cursor[]){cursor_of("\0031\1", 3)}, 1, true}, &b);
        assert_bytes(&b, "\2\1\1\3\0031\1");
        progress_encode(
                &(Progress){{.bytes = "0123456789abcdef"}, 300, {"F", (StoredCheckpoint[]){{1, 2, "T"}, {3}}, 2}, 5},
                &b);
        assert_bytes(&b, "0123456789abcdef\254\2\5\2F\2\1\2\2T\3\0\0");
        failure_encode(-ENOSPC, &(Error){MSG_DESTINATION_UNREACHABLE, "M", "D", "H", NULL, (char *[]){"S", NULL}}, &b);
        assert_bytes(&b, "\13\13HDE03001-E\2M\2D\2H\0\2S\0");
}

static int greet(const char greeting[8], FrameDecoder *d) {
        Cursor message;

        buffer_put(&d->in, greeting, 8);
        return frame_decoder_next(d, &message);
}

static void test_a_later_release_is_understood_while_it_speaks_this_version_too(void **state) {
        _cleanup_(frame_decoder_done) FrameDecoder later = {}, too_late = {};
        _cleanup_(buffer_done) Buffer b = {};
        _cleanup_(hello_done) Hello hello = {};

        assert_int_equal(greet("hde\0\1\0\3\0", &later), 0);
        assert_int_equal(greet("hde\0\3\0\4\0", &too_late), -EBADMSG);
        assert_contains(too_late.fault, "versions 3 to 4");
        assert_contains(too_late.hint, "Upgrade");

        hello_encode("far",
                     &(SinkSpec){&(Config){.hdeid = "00"}, &(ServerConfig){.name = "shop", .endpoint.scheme = "later"},
                                 &(DestinationConfig){.name = "osaka"}, .floor = 9},
                     &b);
        buffer_put_string(&b, "a field of a later version");
        Cursor c = cursor_of(b.data, b.size);
        hello_decode(&c, &hello);
        assert_true(cursor_is_done(&c));
        assert_int_equal(hello.floor, 9);
}

static void test_what_a_sender_waits_out_arrives_as_that_and_what_steers_it_does_not(void **state) {
        static const int cases[][2] = {{ENOTCONN, ENOTCONN}, {ENOSPC, ENOSPC}, {EDQUOT, EDQUOT},
                                       {EAGAIN, EAGAIN},     {ECANCELED, EIO}, {ERESTART, EIO}};

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_(buffer_done) Buffer b = {};
                _cleanup_(error_done) Error error = {};

                failure_encode(-cases[i][0], &(Error){MSG_FILE_IO, "No."}, &b);
                Cursor c = cursor_of(b.data, b.size);
                assert_int_equal(failure_decode(&c, &error), -cases[i][1]);
                assert_int_equal(error.code, MSG_FILE_IO);
        }
}

/* Drivers assert that they get neither, and one process serves all senders. */
static void test_a_row_without_its_key_and_a_key_with_a_place_twice_are_malformed(void **state) {
        const Value row[] = {{.state = VALUE_ABSENT}, value_of("x", 1)};
        _cleanup_(table_freep) Table *table = sample_table();
        _cleanup_(owned_spec_done) OwnedSpec spec = {};
        _cleanup_(buffer_done) Buffer b = {};
        Transaction transaction;
        Value values[4];
        Change change;

        change_encode(table, &(Change){OP_INSERT, table, NULL, row}, &b);
        Cursor c = cursor_of(b.data, b.size);
        change_decode(&c, table, values, &transaction, &change);
        assert_true(c.bad);

        buffer_reset(&b);
        table->columns[1].key = 1;
        spec_encode(&(SinkTableSpec){table}, &b);
        c = cursor_of(b.data, b.size);
        spec_decode(&c, &spec);
        assert_true(c.bad);
}

typedef struct RemoteMaster {
        FrameEncoder encoder;
        FrameDecoder decoder;
        Cursor message;
} RemoteMaster;

static void link_done(RemoteMaster *l) {
        frame_encoder_done(&l->encoder);
        frame_decoder_done(&l->decoder);
}

static RemoteMaster link_with(MemoryBudget *budget) {
        RemoteMaster l = {.decoder = {.message_bytes_max = GIB, .share.budget = budget}};

        frames_put_greeting(&l.decoder.in);
        return l;
}

/* Sends SIZE bytes: the first of a message of WHOLE bytes, or with 0 for that the next. */
static int carry(RemoteMaster *l, uint32_t whole, size_t size) {
        _cleanup_free_ char *zeros = xcalloc(size, 1);

        if (whole > 0)
                frame_encoder_begin(&l->encoder, whole, &l->decoder.in);
        frame_encoder_put(&l->encoder, zeros, size, &l->decoder.in);
        frame_encoder_flush(&l->encoder, &l->decoder.in);
        return frame_decoder_next(&l->decoder, &l->message);
}

static void test_large_messages_share_one_budget_and_small_ones_need_none(void **state) {
        MemoryBudget budget = {.limit_bytes = 8 * MIB};
        _cleanup_(link_done) RemoteMaster first = link_with(&budget), second = link_with(&budget),
                                          third = link_with(&budget);

        /* The first to begin has room for its whole message. */
        assert_int_equal(carry(&first, 12 * MIB, MIB), 0);
        assert_int_equal(carry(&second, 6 * MIB, 6 * MIB), -EBADMSG);
        assert_contains(second.decoder.hint, "raise memory");
        assert_int_equal(carry(&third, 3 * MIB, 3 * MIB), 1);

        assert_int_equal(carry(&first, 0, 11 * MIB), 1);
        assert_int_equal(cursor_left(&first.message), 12 * MIB);
        assert_int_equal(carry(&first, 100, 50), 0);
        assert_int_equal(budget.used_bytes, 0);
        assert_true(first.decoder.plain.capacity < MIB);
        assert_int_equal(carry(&first, 0, 50), 1);

        assert_int_equal(carry(&third, 12 * MIB, 11 * MIB), 0);
        link_done(&third);
        assert_int_equal(budget.used_bytes, 0);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_version_2_keeps_its_numbers),
                cmocka_unit_test(test_version_2_keeps_its_bytes),
                cmocka_unit_test(test_a_later_release_is_understood_while_it_speaks_this_version_too),
                cmocka_unit_test(test_what_a_sender_waits_out_arrives_as_that_and_what_steers_it_does_not),
                cmocka_unit_test(test_a_row_without_its_key_and_a_key_with_a_place_twice_are_malformed),
                cmocka_unit_test(test_large_messages_share_one_budget_and_small_ones_need_none),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
