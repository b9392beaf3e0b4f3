#include "harness.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"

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
        flip_byte(status, 4096 + 2 * SECTOR_BYTES + 24); /* the sequence number of the unsynced record */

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
