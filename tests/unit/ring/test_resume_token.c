/* The stored token is always the one for the ring's synced end, and the writer's own token the one for its end. */

#include "harness.h"

#include <unistd.h>

#include "base/file.h"
#include "state/linkage.h"

static void assert_stored_at(Fixture *t, Position position) {
        assert_int_equal(check_stored_token(&t->server, t->reading), position);
}

static void assert_writer_at(Fixture *t, Position position) {
        assert_int_equal(t->writer->through.position, position);
        assert_token_is_at(&t->writer->token, position);
}

/* Transaction N completes the schema revision N. */
static void commit_unflushed(Fixture *t, unsigned n, size_t n_rows) {
        assert_int_equal(write_rows(t, n, n_rows, ROW_BYTES), 0);
        note_token(t, position_of(n), n);
        ring_writer_commit(t->writer, position_of(n));
}

static void flush_and_sync(Fixture *t) {
        assert_int_equal(ring_writer_flush(t->writer, &t->error), 0);
        sync_ring(t);
}

static void test_stored_token_follows_the_synced_end_over_many_laps(void **state) {
        Fixture *t = *state;

        /* A swap of files syncs too, also in the middle of a transaction. */
        for (unsigned n = 1; n <= 40; n++) {
                assert_int_equal(write_transaction(t, n, n % 2 == 0 ? 300 : 30), 0);
                assert_writer_at(t, position_of(n));
                assert_stored_at(t, t->writer->space.synced);
                hold(t, position_of(n));
        }
        assert_true(t->writer->space.synced > position_of(30));
}

static void test_restart_goes_back_to_the_synced_token_and_revision(void **state) {
        Fixture *t = *state;

        commit_unflushed(t, 1, 1);
        flush_and_sync(t);
        commit_unflushed(t, 2, 1);
        assert_int_equal(ring_writer_flush(t->writer, &t->error), 0);

        restart_writer(t);
        assert_writer_at(t, position_of(1));
        assert_int_equal(t->writer->through.schema_revision, 1);
}

static void test_sync_leaves_out_the_token_of_a_transaction_that_is_not_written(void **state) {
        Fixture *t = *state;

        assert_int_equal(write_transaction(t, 1, 1), 0);
        commit_unflushed(t, 2, 1);
        sync_ring(t);
        assert_stored_at(t, position_of(1));
        assert_int_equal(t->writer->space.record.schema_revision, 0);
}

static void test_progress_and_empty_transactions_move_the_token(void **state) {
        Fixture *t = *state;

        note_token(t, position_of(1), 0);
        ring_writer_progress(t->writer, position_of(1));
        flush_and_sync(t);
        assert_stored_at(t, position_of(1));

        commit_unflushed(t, 2, 0);
        flush_and_sync(t);
        assert_stored_at(t, position_of(2));
        assert_int_equal(t->writer->space.record.schema_revision, 2);
}

static void test_token_that_stays_the_same_is_not_written_again(void **state) {
        Fixture *t = *state;
        _cleanup_free_ char *path = path_resolve(t->server.folder, "resume");
        uint64_t stamp = file_stamp(path);

        assert_int_equal(write_rows(t, 1, 1, ROW_BYTES), 0);
        ring_writer_note_resume(t->writer, NULL, 0);
        ring_writer_commit(t->writer, position_of(1));
        flush_and_sync(t);
        assert_int_equal(file_stamp(path), stamp);

        restart_writer(t);
        assert_int_equal(t->writer->through.position, position_of(1));
        assert_token_is_at(&t->writer->token, START);
}

static void test_discard_takes_back_the_tokens_of_what_it_drops(void **state) {
        Fixture *t = *state;

        assert_int_equal(write_transaction(t, 1, 1), 0);
        commit_unflushed(t, 2, 1);
        assert_int_equal(ring_writer_discard(t->writer, &t->error), 0);
        assert_writer_at(t, position_of(1));

        flush_and_sync(t);
        assert_stored_at(t, position_of(1));
        assert_int_equal(t->writer->space.record.schema_revision, 0);
}

static void test_abort_forgets_the_token_of_a_commit_whose_last_piece_is_not_written(void **state) {
        Fixture *t = *state;

        assert_int_equal(write_transaction(t, 1, 1), 0);
        commit_unflushed(t, 2, 200);
        assert_int_equal(ring_writer_abort(t->writer, &t->error), 0);

        ring_writer_progress(t->writer, position_of(1));
        assert_writer_at(t, position_of(1));
        flush_and_sync(t);
        assert_stored_at(t, position_of(1));
        assert_int_equal(t->writer->space.record.schema_revision, 0);
}

static void test_full_ring_keeps_the_token_of_the_last_transaction_that_fitted(void **state) {
        Fixture *t = *state;
        unsigned n = 1;

        while (write_transaction(t, n, 50) == 0)
                n++;
        sync_ring(t);
        assert_stored_at(t, position_of(n - 1));

        /* The extractor closes the stream, and will start the next one after the transaction that waits. */
        assert_int_equal(ring_writer_abort(t->writer, &t->error), 0);
        assert_writer_at(t, position_of(n));

        hold(t, position_of(n - 1));
        flush_and_sync(t);
        assert_stored_at(t, position_of(n));
}

static void test_resize_keeps_the_synced_token_and_revision(void **state) {
        Fixture *t = *state;

        commit_unflushed(t, 1, 1);
        commit_unflushed(t, 2, 0);
        flush_and_sync(t);
        commit_unflushed(t, 3, 1);
        assert_int_equal(ring_writer_flush(t->writer, &t->error), 0);

        resize_ring(t, 2 * MIB);
        assert_writer_at(t, position_of(2));
        assert_int_equal(t->writer->through.schema_revision, 2);

        commit_unflushed(t, 3, 1);
        flush_and_sync(t);
        assert_stored_at(t, position_of(3));
}

static void test_ring_of_format_1_gets_its_token_from_the_linkage_file(void **state) {
        Fixture *t = *state;
        _cleanup_free_ char *resume = path_resolve(t->server.folder, "resume"), *linkage = linkage_path(&t->server);
        static const char identity[] = "\1\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0\3\0\0\0\0\0\0";

        t->server.slot = "hde_00_shop";
        assert_int_equal(linkage_create(&t->server, server_status_init_id(t->writing), &(Linkage){1, 2, 3}, &t->error),
                         0);
        t->writer->space.record.token_sum = 0;
        assert_int_equal(server_status_write_extractor(t->writing, &t->writer->space.record, DURABLE, &t->error), 0);
        assert_int_equal(unlink(resume), 0);

        /* The first sync saves the token, so the second round needs no linkage file. */
        for (int round = 0; round < 2; round++) {
                restart_writer(t);
                assert_int_equal(t->writer->token.size, sizeof identity);
                assert_memory_equal(t->writer->token.data, identity, sizeof identity);
                sync_ring(t);
                assert_int_equal(file_remove(linkage, &t->error), 0);
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                ring_test(test_stored_token_follows_the_synced_end_over_many_laps),
                ring_test(test_restart_goes_back_to_the_synced_token_and_revision),
                ring_test(test_sync_leaves_out_the_token_of_a_transaction_that_is_not_written),
                ring_test(test_progress_and_empty_transactions_move_the_token),
                ring_test(test_token_that_stays_the_same_is_not_written_again),
                ring_test(test_discard_takes_back_the_tokens_of_what_it_drops),
                ring_test(test_abort_forgets_the_token_of_a_commit_whose_last_piece_is_not_written),
                ring_test(test_full_ring_keeps_the_token_of_the_last_transaction_that_fitted),
                ring_test(test_resize_keeps_the_synced_token_and_revision),
                ring_test(test_ring_of_format_1_gets_its_token_from_the_linkage_file),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
