#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/strv.h"
#include "fixture.h"
#include "ring/reader.h"
#include "ring/writer.h"

#define START ((Position) 1000)
#define STEP 10
#define ROW_BYTES 1000

/* A ring of three files of 1 MiB with one destination. Transaction N ends at START + N * STEP. */
typedef struct Fixture {
        void *folder;
        ServerConfig server;
        Table *table;
        ServerStatus *writing, *reading;
        RingWriter *writer;
        RingReader *reader;
        DestinationEntry destination;
        Error error;
} Fixture;

static Position position_of(unsigned n) {
        return START + (Position) n * STEP;
}

static void restart_writer(Fixture *t) {
        t->writer = ring_writer_free(t->writer);
        assert_int_equal(ring_writer_open(&t->server, t->writing, NULL, &t->writer, &t->error), 0);
}

static int setup(void **state) {
        const ExtractorRecord record = {.address = FIRST_ADDRESS,
                                        .segment = FIRST_ADDRESS,
                                        .position = START,
                                        .last_commit = START,
                                        .current_file = 1};
        Fixture *t = *state = xnew0(Fixture, 1);
        Ring ring = {&t->server};

        assert_int_equal(folder_setup(&t->folder), 0);
        t->server =
                (ServerConfig){.name = "shop", .folder = t->folder, .queue_file_bytes = MIB, .overflow_bytes = 8 * MIB};
        for (int i = 1; i <= 3; i++) {
                _cleanup_free_ char *path = xasprintf("%s/queue.%03d", t->server.folder, i);

                strv_add(&t->server.queue_files, path);
        }
        t->table = table_new(7, "test", "public", "item");
        table_add_column(t->table, &(Column){.name = "body", .type = "text", .id = 1, .kind = KIND_TEXT});

        assert_int_equal(sd_id128_randomize(&ring.init_id), 0);
        assert_int_equal(ring_create(&ring, START, FIRST_ADDRESS, &t->error), 0);
        assert_int_equal(server_status_create(&t->server, ring.init_id, &record, &t->error), 0);
        assert_int_equal(server_status_open(&t->server, true, &t->writing, &t->error), 0);
        assert_int_equal(server_status_open(&t->server, true, &t->reading, &t->error), 0);
        assert_int_equal(server_status_lock(t->writing, STATUS_EXTRACTOR, &t->error), 0);
        assert_int_equal(server_status_add(t->reading, (char *[]){"replica", NULL}, &t->error), 0);
        assert_int_equal(server_status_find(t->reading, "replica", &t->destination, &t->error), 1);

        restart_writer(t);
        t->reader = ring_reader_new(&t->server, t->reading);
        return ring_reader_seek(t->reader, START, 0, &t->error);
}

static int teardown(void **state) {
        _cleanup_free_ Fixture *t = *state;

        ring_reader_free(t->reader);
        ring_writer_free(t->writer);
        server_status_free(t->reading);
        server_status_free(t->writing);
        table_free(t->table);
        strv_free(t->server.queue_files);
        error_done(&t->error);
        return folder_teardown(&t->folder);
}

/* Every byte of a row tells its transaction. */
static int write_rows(Fixture *t, unsigned n, size_t n_rows, size_t row_bytes) {
        _cleanup_free_ char *body = memset(xcalloc(row_bytes, 1), (int) n, row_bytes);
        const Value row = value_of(body, row_bytes);

        ring_writer_begin(t->writer, &(Transaction){.position = position_of(n) - 1, .id = n});
        for (size_t i = 0; i < n_rows; i++) {
                ring_writer_add(t->writer, ring_writer_table(t->writer, t->table),
                                &(Change){OP_INSERT, t->table, .after = &row});

                int r = ring_writer_is_due(t->writer) ? ring_writer_flush(t->writer, &t->error) : 0;
                if (r < 0)
                        return r;
        }
        return 0;
}

static int write_transaction(Fixture *t, unsigned n, size_t n_rows) {
        int r = write_rows(t, n, n_rows, ROW_BYTES);

        if (r < 0)
                return r;
        ring_writer_commit(t->writer, position_of(n));
        return ring_writer_flush(t->writer, &t->error);
}

/* Reads to the end, and checks that the transactions follow each other from FIRST on. Returns the number of rows. */
static int read_all(Fixture *t, unsigned first) {
        int n_rows = 0, r = ring_reader_refresh(t->reader, NULL, &t->error);
        Event event = {};

        while (r >= 0 && (r = ring_reader_next(t->reader, &event, &t->error)) > 0) {
                assert_int_equal(event.position, position_of(first));
                first += event.type == EVENT_COMMIT;
                if (event.type != EVENT_CHANGE)
                        continue;
                assert_string_equal(event.change.table->label, "public.item");
                assert_int_equal((uint8_t) event.change.after->data[event.change.after->size - 1], first % 256);
                n_rows++;
        }
        return r < 0 ? r : n_rows;
}

static void hold(Fixture *t, Position position) {
        t->destination.record.position = position;
        assert_int_equal(server_status_write_destination(t->reading, t->destination.index, &t->destination.record,
                                                         GAUGE, &t->error),
                         0);
}

static void flip_byte(const char *path, uint64_t offset) {
        _cleanup_close_ int fd = open(path, O_RDWR | O_CLOEXEC);
        char byte = 0;

        assert_int_equal(file_read_at(fd, &byte, 1, offset), 0);
        byte ^= 0x10;
        assert_int_equal(file_write_at(fd, &byte, 1, offset), 0);
}

static void test_transactions_come_in_order_over_many_laps(void **state) {
        Fixture *t = *state;

        for (unsigned n = 1; n <= 100; n++) {
                assert_int_equal(write_transaction(t, n, n + 40), 0);
                assert_int_equal(read_all(t, n), n + 40);
                hold(t, position_of(n));
        }
        assert_true(t->writer->space.record.address > 8 * MIB);
        assert_int_equal(t->writer->space.record.overflow_bytes, 0);
}

static void test_held_file_is_not_used_again_until_it_is_sent(void **state) {
        Fixture *t = *state;
        unsigned n = 1;

        while (write_transaction(t, n, 10) == 0)
                n++;
        assert_in_range(n, 290, 315);
        assert_int_equal(ring_allocator_poll(&t->writer->space, &t->error), 0);
        assert_int_equal(read_all(t, 1), 10 * (n - 1));

        hold(t, t->writer->space.record.awaited - STEP);
        assert_int_equal(ring_writer_flush(t->writer, &t->error), -ENOBUFS);
        hold(t, t->writer->space.record.awaited);
        assert_int_equal(ring_writer_flush(t->writer, &t->error), 0);
        assert_int_equal(read_all(t, n), 10);
}

static void test_transaction_larger_than_the_ring_overflows_until_it_is_sent(void **state) {
        Fixture *t = *state;
        Position awaited;

        assert_int_equal(write_transaction(t, 1, 6000), 0);
        assert_true(t->writer->space.record.overflow_bytes > 2 * MIB);
        assert_int_equal(write_transaction(t, 2, 1), -ENOBUFS);
        assert_int_equal(read_all(t, 1), 6000);

        hold(t, position_of(1));
        assert_int_equal(ring_writer_flush(t->writer, &t->error), 0);
        assert_int_equal(ring_allocator_tidy(&t->writer->space, &awaited, &t->error), 2);
        assert_int_equal(t->writer->space.record.overflow_bytes, 0);
        assert_int_equal(read_all(t, 2), 1);
}

static void test_row_larger_than_a_file_gets_through(void **state) {
        Fixture *t = *state;

        assert_int_equal(write_rows(t, 1, 1, 3 * MIB), 0);
        ring_writer_commit(t->writer, position_of(1));
        assert_int_equal(ring_writer_flush(t->writer, &t->error), 0);
        assert_int_equal(read_all(t, 1), 1);
}

static void test_transaction_beyond_overflowsize_names_the_setting_and_fits_once_that_is_raised(void **state) {
        Fixture *t = *state;

        assert_int_equal(write_transaction(t, 1, 13000), -EFBIG);
        assert_int_equal(t->error.code, MSG_QUEUE_OVERFLOW_LIMIT);
        assert_contains(t->error.hint, "overflowsize");
        assert_int_equal(read_all(t, 1), 0);

        t->server.overflow_bytes = 16 * MIB;
        assert_int_equal(ring_writer_abort(t->writer, &t->error), 0);
        assert_int_equal(write_transaction(t, 1, 13000), 0);
        assert_int_equal(read_all(t, 1), 13000);
}

static void test_reader_ahead_of_the_synced_end_gets_nothing_twice_after_a_restart(void **state) {
        Fixture *t = *state;

        assert_int_equal(write_transaction(t, 1, 1), 0);
        assert_int_equal(ring_allocator_sync(&t->writer->space, &t->error), 0);
        assert_int_equal(write_transaction(t, 2, 5), 0);
        assert_int_equal(write_rows(t, 3, 2000, ROW_BYTES), 0);
        assert_int_equal(read_all(t, 1), 6);
        hold(t, position_of(2));

        restart_writer(t);
        assert_in_range(t->writer->through.position, position_of(1), position_of(2));
        for (unsigned n = (t->writer->through.position - START) / STEP + 1; n <= 3; n++)
                assert_int_equal(write_transaction(t, n, n == 2 ? 5 : 2000), 0);

        assert_int_equal(read_all(t, 3), -ERESTART);
        assert_int_equal(ring_reader_seek(t->reader, position_of(2), ring_reader_address(t->reader), &t->error), 0);
        assert_int_equal(read_all(t, 3), 2000);
}

static void test_seek_finds_every_position_whatever_the_hint(void **state) {
        Fixture *t = *state;

        for (unsigned n = 1; n <= 25; n++)
                assert_int_equal(write_transaction(t, n, 100), 0);
        for (unsigned n = 0; n <= 25; n++) {
                assert_int_equal(ring_reader_seek(t->reader, position_of(n), (uint64_t) n * 104729, &t->error), 0);
                assert_int_equal(read_all(t, n + 1), 100 * (25 - n));
        }
}

static void test_position_that_the_ring_has_passed_is_refused(void **state) {
        Fixture *t = *state;

        for (unsigned n = 1; n <= 80; n++) {
                assert_int_equal(write_transaction(t, n, 50), 0);
                hold(t, position_of(n));
        }
        assert_int_equal(ring_reader_seek(t->reader, position_of(1), 0, &t->error), -ERANGE);
        assert_int_equal(t->error.code, MSG_QUEUE_OVERTAKEN);
}

static void test_flipped_byte_is_never_given_out_and_the_file_is_named(void **state) {
        Fixture *t = *state;

        assert_int_equal(write_transaction(t, 1, 3), 0);
        assert_int_equal(ring_allocator_sync(&t->writer->space, &t->error), 0);

        for (uint64_t offset = 0; offset < t->writer->space.address - FIRST_ADDRESS; offset += offset < 200 ? 1 : 97) {
                flip_byte(t->server.queue_files[0], SEGMENT_HEADER_BYTES + offset);
                assert_int_equal(ring_reader_seek(t->reader, START, 0, &t->error), 0);
                assert_int_equal(read_all(t, 1), -EBADMSG);
                assert_contains(t->error.message, "queue.001");
                assert_contains(t->error.hint, "hdectl reattach --force shop");
                flip_byte(t->server.queue_files[0], SEGMENT_HEADER_BYTES + offset);
        }
}

static void test_one_bad_sector_of_a_header_or_record_loses_nothing(void **state) {
        Fixture *t = *state;
        _cleanup_free_ char *status = server_status_path(&t->server);

        assert_int_equal(write_transaction(t, 1, 3), 0);
        assert_int_equal(ring_allocator_sync(&t->writer->space, &t->error), 0);
        flip_byte(t->server.queue_files[0], 40);
        flip_byte(status, 4096 + LATEST_SEQUENCE_OFFSET);

        restart_writer(t);
        assert_int_equal(ring_reader_seek(t->reader, START, 0, &t->error), 0);
        assert_int_equal(read_all(t, 1), 3);
}

static void test_files_that_have_changed_places_are_refused(void **state) {
        Fixture *t = *state;

        assert_int_equal(
                renameat2(AT_FDCWD, t->server.queue_files[0], AT_FDCWD, t->server.queue_files[1], RENAME_EXCHANGE), 0);
        assert_int_equal(ring_reader_seek(t->reader, START, 0, &t->error), -EBADMSG);
        assert_contains(t->error.message, "changed places");
        assert_contains(t->error.hint, "was moved");
}

#define ring_test(f) cmocka_unit_test_setup_teardown(f, setup, teardown)

int main(void) {
        const struct CMUnitTest tests[] = {
                ring_test(test_transactions_come_in_order_over_many_laps),
                ring_test(test_held_file_is_not_used_again_until_it_is_sent),
                ring_test(test_transaction_larger_than_the_ring_overflows_until_it_is_sent),
                ring_test(test_row_larger_than_a_file_gets_through),
                ring_test(test_transaction_beyond_overflowsize_names_the_setting_and_fits_once_that_is_raised),
                ring_test(test_reader_ahead_of_the_synced_end_gets_nothing_twice_after_a_restart),
                ring_test(test_seek_finds_every_position_whatever_the_hint),
                ring_test(test_position_that_the_ring_has_passed_is_refused),
                ring_test(test_flipped_byte_is_never_given_out_and_the_file_is_named),
                ring_test(test_one_bad_sector_of_a_header_or_record_loses_nothing),
                ring_test(test_files_that_have_changed_places_are_refused),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
