/* A careful applier against kinds of sink that no driver here is. */

#include "fixture.h"

#include <stdio.h>

#include "apply/applier.h"

#define N_ROWS 10000

/* Refuses the rows `bad`, at the next flush. */
typedef struct FakeSink {
        Sink base;
        uint64_t bad[2];
        size_t batch_max; /* if not 0, it also refuses more rows than this at once */
        bool failed;
        size_t n_unflushed, n_uncommitted, n_committed, n_flushes, n_rollbacks;
        uint64_t last;
} FakeSink;

typedef struct FakeTable {
        SinkTable base;
        size_t n_rollbacks;
} FakeTable;

static int fake_open_table(Sink *s, const SinkTableSpec *spec, OpenTableMode mode, SinkTable **ret, Error *error) {
        FakeTable *t = xnew0(FakeTable, 1);

        t->n_rollbacks = ((FakeSink *) s)->n_rollbacks;
        *ret = &t->base;
        return 0;
}

static SinkTable *fake_close_table(Sink *s, SinkTable *t) {
        return mfree(t);
}

static int fake_write(Sink *sink, SinkTable *t, SinkRows rows, Error *error) {
        const Change *change = rows.change;
        FakeSink *s = (FakeSink *) sink;

        assert_int_equal(((FakeTable *) t)->n_rollbacks, s->n_rollbacks);
        s->failed = s->failed || change->seq == s->bad[0] || change->seq == s->bad[1];
        s->last = change->seq;
        s->n_unflushed++;
        s->n_uncommitted++;
        return 0;
}

static int fake_flush(Sink *sink, Error *error) {
        FakeSink *s = (FakeSink *) sink;

        s->failed = s->failed || (s->batch_max > 0 && s->n_unflushed > s->batch_max);
        s->n_flushes += s->n_unflushed > 0;
        s->n_unflushed = 0;
        return s->failed ? error_set(error, -EINVAL, MSG_DESTINATION_REJECTED, "Refused.") : 0;
}

static int fake_commit(Sink *sink, const Progress *progress, Error *error) {
        FakeSink *s = (FakeSink *) sink;

        s->n_committed += s->n_uncommitted;
        s->n_uncommitted = 0;
        return 0;
}

static void fake_rollback(Sink *sink) {
        FakeSink *s = (FakeSink *) sink;

        s->failed = false;
        s->n_unflushed = s->n_uncommitted = 0;
        s->n_rollbacks++;
}

static const SinkOps log_ops = {
        .open_table = fake_open_table,
        .close_table = fake_close_table,
        .write = fake_write,
        .flush = fake_flush,
        .commit = fake_commit,
        .rollback = fake_rollback,
};

/* Applies N_ROWS inserts, in transactions of PER_TRANSACTION, and tries again if it is asked to. */
static int apply(FakeSink *s, const SinkOps *ops, size_t per_transaction, IsolationResult *ret) {
        static const DestinationConfig destination = {.name = "far"};
        _cleanup_(table_freep) Table *table = table_new(1, "postgresql", "public", "t");
        Applier a = {.sink = &s->base, .isolating_errors = true};
        _cleanup_(error_done) Error error = {};
        int r = -ERESTART;

        s->base = (Sink){.ops = ops, .spec.destination = &destination};
        table_add_column(table, &(Column){.name = "id", .type = "int", .kind = KIND_INTEGER, .key = 1});

        for (int n_tries = 0; r == -ERESTART; n_tries++) {
                TableWriter writer = {};

                assert_in_range(n_tries, 0, 1);
                assert_int_equal(mapping_new(table, &(TableRule){}, &(SendRule){}, NULL, NULL, &writer.mapping, NULL),
                                 0);
                r = table_writer_open(&a, &writer, false, &error);
                for (uint64_t i = 1; r >= 0 && i <= N_ROWS; i++) {
                        Transaction transaction = {.position = (i - 1) / per_transaction + 1};
                        char id[24];
                        Value value = value_of(id, (size_t) snprintf(id, sizeof id, "%" PRIu64, i));

                        r = applier_write(&a, &writer, &(Change){OP_INSERT, table, NULL, &value, &transaction, i},
                                          &error);
                }
                if (r >= 0)
                        r = applier_commit(&a, &(Progress){}, /* wait= */ true, &error);

                isolation_result_done(ret);
                *ret = TAKE_STRUCT(a.isolator.result);
                applier_rollback(&a);
                table_writer_done(&a, &writer);
        }
        return r;
}

static void test_log_is_sifted_in_few_round_trips(void **state) {
        _cleanup_(isolation_result_done) IsolationResult finding = {};
        FakeSink s = {.bad = {7000, 9999}};

        assert_int_equal(apply(&s, &log_ops, N_ROWS, &finding), -EINVAL);
        assert_true(finding.skippable && !finding.refusal.partial);
        assert_int_equal(finding.refusal.n_rows, 2);
        assert_string_equal(finding.refusal.rows[1].what, "insert into public.t (id) = (9999)");
        assert_in_range(s.n_flushes, 1, 100);
        assert_int_equal(s.n_committed, 0);
}

static void test_sink_that_publishes_at_once_gets_nothing_after_the_refused_row(void **state) {
        _cleanup_(isolation_result_done) IsolationResult finding = {};
        FakeSink s = {.bad = {7000, 9999}};
        SinkOps ops = log_ops;

        ops.features = SINK_AT_LEAST_ONCE;
        assert_int_equal(apply(&s, &ops, N_ROWS, &finding), -EINVAL);
        assert_true(finding.skippable && finding.refusal.partial);
        assert_int_equal(finding.refusal.n_rows, 1);
        assert_int_equal(s.last, 7000);
        assert_in_range(s.n_flushes, 1, 50);
}

static void test_failure_in_a_later_transaction_names_the_last_sound_one(void **state) {
        _cleanup_(isolation_result_done) IsolationResult finding = {};
        FakeSink s = {.bad = {75}};

        assert_int_equal(apply(&s, &log_ops, 10, &finding), -EINVAL);
        assert_int_equal(finding.before, 7);
        assert_false(finding.skippable);
}

static void test_log_that_takes_in_parts_what_it_refuses_together_is_committed_whole(void **state) {
        _cleanup_(isolation_result_done) IsolationResult finding = {};
        FakeSink s = {.batch_max = 1000};

        assert_int_equal(apply(&s, &log_ops, N_ROWS, &finding), 0);
        assert_int_equal(s.n_committed, N_ROWS);
}

static void test_tables_without_savepoints_give_the_first_refused_row(void **state) {
        _cleanup_(isolation_result_done) IsolationResult finding = {};
        FakeSink s = {.bad = {7000, 9999}};
        SinkOps ops = log_ops;

        ops.features = SINK_TABLES;
        assert_int_equal(apply(&s, &ops, N_ROWS, &finding), -EINVAL);
        assert_true(finding.skippable && finding.refusal.partial);
        assert_int_equal(finding.refusal.n_rows, 1);
        assert_int_equal(finding.refusal.rows[0].print, 7000);
}

static int lose_connection(Sink *sink, SinkTable *t, SinkRows rows, Error *error) {
        assert_null(rows.set);
        return error_set(error, -ENOTCONN, MSG_DESTINATION_UNREACHABLE, "Gone.");
}

static void test_writers_can_be_closed_after_an_outage_within_a_window(void **state) {
        static const DestinationConfig destination = {.name = "far", .merge = true};
        _cleanup_(table_freep) Table *table = table_new(1, "postgresql", "public", "t");
        SinkOps ops = log_ops;
        FakeSink s = {.base = {.ops = &ops, .spec.destination = &destination}};
        Applier a = {.sink = &s.base, .isolating_errors = true};
        _cleanup_(error_done) Error error = {};
        Transaction transaction = {.position = 1};
        Value value = value_of("1", 1);
        TableWriter writers[2] = {};

        ops.write = lose_connection;
        ops.features = SINK_SETS;
        table_add_column(table, &(Column){.name = "id", .type = "int", .kind = KIND_INTEGER, .key = 1});
        FOREACH_ARRAY(writer, writers, ELEMENTSOF(writers)) {
                assert_int_equal(mapping_new(table, &(TableRule){}, &(SendRule){}, NULL, NULL, &writer->mapping, NULL),
                                 0);
                assert_int_equal(table_writer_open(&a, writer, false, &error), 0);
                writer->merge.sink_table->spec = writer->mapping->spec;
        }

        assert_int_equal(applier_write(&a, writers, &(Change){OP_INSERT, table, NULL, &value, &transaction}, &error),
                         0);
        assert_int_equal(
                applier_write(&a, writers + 1, &(Change){OP_TRUNCATE, table, NULL, NULL, &transaction}, &error), 0);
        assert_int_equal(applier_settle(&a, &error), -ENOTCONN);
        FOREACH_ARRAY(writer, writers, ELEMENTSOF(writers)) {
                assert_false(writer->merge.listed);
                table_writer_done(&a, writer);
        }
        applier_rollback(&a);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_log_is_sifted_in_few_round_trips),
                cmocka_unit_test(test_sink_that_publishes_at_once_gets_nothing_after_the_refused_row),
                cmocka_unit_test(test_failure_in_a_later_transaction_names_the_last_sound_one),
                cmocka_unit_test(test_log_that_takes_in_parts_what_it_refuses_together_is_committed_whole),
                cmocka_unit_test(test_tables_without_savepoints_give_the_first_refused_row),
                cmocka_unit_test(test_writers_can_be_closed_after_an_outage_within_a_window),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
