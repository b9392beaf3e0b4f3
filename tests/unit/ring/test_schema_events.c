/* Schema events and origins come out of the ring as they went in, in their places among the changes. */

#include "harness.h"

#define ORIGIN_A "0123456789abcdef shop\n"
#define ORIGIN_B ORIGIN_A "fedcba9876543210 depot\n"

static void put_event(Buffer *out, unsigned n, const SchemaChange *schema, uint64_t seq, const char *origin) {
        buffer_printf(out, "%u %s", n, origin ?: "-\n");
        if (!schema) {
                buffer_printf(out, "change %" PRIu64 "\n", seq);
                return;
        }

        buffer_printf(out, "%d %" PRIu64 " %" PRIu64 " %s\n", schema->kind, schema->table_id, schema->since,
                      schema->cause ?: "(none)");
        if (!schema->table)
                return;
        buffer_printf(out, "%s %" PRIu64 " %zu %s\n", schema->table->label, schema->table->revision,
                      schema->table->n_columns, schema->table->derived[0].expression);
}

/* Has what the changes' definition lacks. */
static Table *whole_definition(const Fixture *t, uint64_t revision) {
        Table *table = table_copy(t->table);

        *ARRAY_ADD(table->derived, table->n_derived) =
                (DerivedColumn){xstrdup("size"), xstrdup("integer"), xstrdup("length(body)"), 2, 1};
        table->last_id = 2;
        table->revision = revision;
        return table;
}

static void add_change(Fixture *t) {
        static const char body[ROW_BYTES];
        const Value row = value_of(body, sizeof body);

        ring_writer_add(t->writer, ring_writer_table(t->writer, t->table),
                        &(Change){OP_INSERT, t->table, .after = &row});
}

/* Writes transaction N, which is SCRIPT, N_REPEATS times. In it c is a change, the digits are schema events, and A, B
 * and - set the origin. Adds to EXPECTED what a reader must get. */
static void write_script(Fixture *t, unsigned n, const char *script, unsigned n_repeats, Buffer *expected) {
        _cleanup_(table_freep) Table *table = whole_definition(t, n);
        const SchemaChange events[] = {
                {SCHEMA_DEFINED, table->id, table},
                {SCHEMA_DROPPED, UINT64_MAX},
                {SCHEMA_GAP, 8, .since = UINT64_MAX - n, "it was rewritten"},
                {SCHEMA_WITHHELD, 9, .cause = "a partition was truncated"},
                {SCHEMA_GAP, 8, .since = 1},
        };
        const char *origin = NULL;
        uint64_t seq = 0;

        ring_writer_begin(t->writer, &(Transaction){position_of(n) - 1, n, n});
        for (size_t i = 0; i < n_repeats * strlen(script); i++) {
                char step = script[i % strlen(script)];

                if (strchr("AB-", step)) {
                        origin = step == 'A' ? ORIGIN_A : step == 'B' ? ORIGIN_B : NULL;
                        ring_writer_note_change(t->writer, origin);
                } else if (step == 'c') {
                        ring_writer_note_change(t->writer, origin);
                        add_change(t);
                        put_event(expected, n, NULL, seq++, origin);
                } else {
                        assert(step >= '0' && step <= '4');
                        ring_writer_add_schema(t->writer, &events[step - '0']);
                        put_event(expected, n, &events[step - '0'], 0, origin);
                }
                if (ring_writer_is_due(t->writer))
                        assert_int_equal(ring_writer_flush(t->writer, &t->error), 0);
        }
        ring_writer_commit(t->writer, position_of(n));
        assert_int_equal(ring_writer_flush(t->writer, &t->error), 0);
}

static void assert_ring_gives(Fixture *t, Position after, const char *expected) {
        _cleanup_(buffer_done) Buffer found = {};
        Event event;
        int r;

        assert_int_equal(ring_reader_seek(t->reader, after, 0, &t->error), 0);
        while ((r = ring_reader_next(t->reader, &event, &t->error)) > 0) {
                unsigned n = (unsigned) event.change.transaction->id;

                assert_int_equal(event.position, position_of(n));
                if (event.type == EVENT_CHANGE || event.type == EVENT_SCHEMA)
                        put_event(&found, n, event.type == EVENT_SCHEMA ? &event.schema : NULL, event.change.seq,
                                  event.change.origin);
        }
        assert_int_equal(r, 0);
        assert_string_equal(buffer_string(&found), expected);
}

static void test_each_kind_comes_back_in_its_place_and_takes_no_number(void **state) {
        _cleanup_(buffer_done) Buffer expected = {};
        Fixture *t = *state;

        write_script(t, 1, "0c1c23c4", 1, &expected);
        write_script(t, 2, "ccc", 1, &expected);
        write_script(t, 3, "01234", 1, &expected);
        write_script(t, 4, "A3c0B3-c", 1, &expected);
        assert_ring_gives(t, START, buffer_string(&expected));
        assert_int_equal(t->writer->space.record.n_changes, 8);
}

static void test_events_of_large_transactions_come_back_after_any_seek(void **state) {
        static const struct {
                const char *script;
                unsigned n_repeats;
        } transactions[] = {{"2c", 1}, {"0cA1c2B3c4", 400}, {"0", 1}, {"01234", 2000}, {"c3", 1}};
        size_t offsets[ELEMENTSOF(transactions)];
        _cleanup_(buffer_done) Buffer expected = {};
        Fixture *t = *state;

        for (unsigned i = 0; i < ELEMENTSOF(transactions); i++) {
                offsets[i] = expected.size;
                write_script(t, i + 1, transactions[i].script, transactions[i].n_repeats, &expected);
        }
        assert_int_equal(t->writer->space.record.current_file, 2);

        for (unsigned i = ELEMENTSOF(transactions); i-- > 0;)
                assert_ring_gives(t, position_of(i), buffer_string(&expected) + offsets[i]);
}

static void test_transaction_of_schema_events_alone_has_no_stamp(void **state) {
        _cleanup_(buffer_done) Buffer expected = {};
        Fixture *t = *state;
        const ExtractorRecord *record = &t->writer->space.record;
        uint64_t stamp = transaction_stamp(&(Transaction){.id = 1, .commit_usec = 1}, position_of(1));

        write_script(t, 1, "2c", 1, &expected);
        write_script(t, 2, "210", 1, &expected);
        assert_ring_gives(t, START, buffer_string(&expected));

        assert_int_equal(ring_reader_stamp(t->reader, position_of(2)), STAMP_NO_TRANSACTION);
        assert_int_equal(ring_reader_stamp(t->reader, position_of(1)), stamp);
        assert_int_equal(record->stamp, stamp);
        assert_true(record->replay_from < position_of(1));
        assert_int_equal(record->last_commit, position_of(2));

        write_script(t, 3, "c", 1, &expected);
        assert_int_equal(record->schema_position, position_of(2));
}

static void test_aborted_schema_events_leave_nothing(void **state) {
        _cleanup_(buffer_done) Buffer expected = {};
        Fixture *t = *state;

        assert_int_equal(write_rows(t, 1, 100, ROW_BYTES), 0);
        ring_writer_add_schema(t->writer, &(SchemaChange){SCHEMA_DROPPED, 7});
        assert_int_equal(ring_writer_abort(t->writer, &t->error), 0);

        write_script(t, 1, "c", 1, &expected);
        assert_ring_gives(t, START, buffer_string(&expected));
        assert_int_equal(t->writer->space.record.schema_position, 0);
}

/* Writes a change, the record of format 1 for a withheld change of the table with this number, and another change. */
static void write_format_1_withheld(Fixture *t, char table_number, Buffer *expected) {
        ring_writer_begin(t->writer, &(Transaction){position_of(1) - 1, 1, 1});
        add_change(t);
        buffer_put(&t->writer->open, (char[]){5, table_number}, 2);
        add_change(t);
        ring_writer_commit(t->writer, position_of(1));
        assert_int_equal(ring_writer_flush(t->writer, &t->error), 0);

        put_event(expected, 1, NULL, 0, NULL);
        put_event(expected, 1, &(SchemaChange){SCHEMA_WITHHELD, t->table->id}, 0, NULL);
        put_event(expected, 1, NULL, 2, NULL);
}

static void test_withheld_change_of_format_1_is_read_and_keeps_its_number(void **state) {
        _cleanup_(buffer_done) Buffer expected = {};
        Fixture *t = *state;

        write_format_1_withheld(t, 0, &expected);
        assert_ring_gives(t, START, buffer_string(&expected));
}

static void test_withheld_change_of_format_1_without_its_table_is_refused(void **state) {
        _cleanup_(buffer_done) Buffer expected = {};
        Fixture *t = *state;
        Event event;

        write_format_1_withheld(t, 1, &expected);
        assert_int_equal(ring_reader_seek(t->reader, START, 0, &t->error), 0);
        for (int i = 0; i < 2; i++)
                assert_int_equal(ring_reader_next(t->reader, &event, &t->error), 1);
        assert_int_equal(ring_reader_next(t->reader, &event, &t->error), -EBADMSG);
        assert_contains(t->error.hint, "hdectl reattach --force shop");
}

static void test_resize_keeps_schema_events_and_origins(void **state) {
        _cleanup_(buffer_done) Buffer sent = {}, expected = {};
        Fixture *t = *state;

        write_script(t, 1, "0c", 1, &sent);
        write_script(t, 2, "0cA1c2B3c4-c", 100, &expected);
        write_script(t, 3, "Ac", 1, &expected);
        write_script(t, 4, "c", 1, &expected);
        write_script(t, 5, "210", 1, &expected);
        hold(t, position_of(1));
        sync_ring(t);
        const ExtractorRecord before = t->writer->space.record;

        resize_ring(t, MIB / 4);
        assert_ring_gives(t, position_of(1), buffer_string(&expected));
        assert_int_equal(t->writer->through.schema_position, position_of(5));
        assert_int_equal(t->writer->through.stamp, before.stamp);
        assert_int_equal(t->writer->through.replay_from, before.replay_from);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                ring_test(test_each_kind_comes_back_in_its_place_and_takes_no_number),
                ring_test(test_events_of_large_transactions_come_back_after_any_seek),
                ring_test(test_transaction_of_schema_events_alone_has_no_stamp),
                ring_test(test_aborted_schema_events_leave_nothing),
                ring_test(test_withheld_change_of_format_1_is_read_and_keeps_its_number),
                ring_test(test_withheld_change_of_format_1_without_its_table_is_refused),
                ring_test(test_resize_keeps_schema_events_and_origins),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
