#pragma once

/* What source/source.h promises of every database. A test of an optional group is skipped for a driver without it. */

#include "harness.h"

#include "log/message.h"

#define INSERT_1 "INSERT INTO item VALUES (1, 'a')"
#define INSERT_2 "INSERT INTO item VALUES (2, 'b')"
#define INSERT_3 "INSERT INTO item VALUES (3, 'c')"
#define INSERTED_1 "insert item id=1 note=a"
#define INSERTED_2 "insert item id=2 note=b"
#define INSERTED_3 "insert item id=3 note=c"
#define CREATE_OTHER "CREATE TABLE other (id integer PRIMARY KEY)"
#define ADD_PRICE "ALTER TABLE item ADD COLUMN price integer"

static void test_transactions_come_whole_and_in_commit_order(void **state) {
        Harness *h = *state;

        sql(h, CREATE_OTHER, "INSERT INTO item VALUES (0, 'too early')");
        start(h);
        sql(h, "BEGIN", INSERT_1);
        second_sql(h, INSERT_2);
        assert_string_equal(drain(h), "[" INSERTED_2 "]");

        second_sql(h, "BEGIN", "INSERT INTO other VALUES (1)");
        sql(h, "INSERT INTO other VALUES (2)", INSERT_3);
        second_sql(h, "COMMIT");
        uint64_t before_usec = wall_usec();
        sql(h, "COMMIT");
        assert_string_equal(drain(h), "[insert other id=1][" INSERTED_1 ", insert other id=2, " INSERTED_3 "]");

        /* Some databases keep only the second of a commit. */
        assert_in_range(h->transaction.commit_usec, before_usec - USEC_PER_SEC, wall_usec());
}

static void test_rolled_back_work_never_appears(void **state) {
        Harness *h = *state;

        start(h);
        sql(h, "BEGIN", "INSERT INTO item VALUES (1, 'undone')", "ROLLBACK");
        sql(h, "BEGIN", INSERT_1, "SAVEPOINT s", INSERT_2, "DELETE FROM item", "ROLLBACK TO SAVEPOINT s", INSERT_3,
            "COMMIT");
        assert_string_equal(drain(h), "[" INSERTED_1 ", " INSERTED_3 "]");
}

static void check_every_operation(Harness *h) {
        start(h);
        sql(h, INSERT_1, "UPDATE item SET note = NULL", "UPDATE item SET id = 2, note = ''", "DELETE FROM item",
            "TRUNCATE TABLE item");

        if (known_table(h, "item")->table->identity == IDENTITY_KEY)
                assert_string_equal(drain(h), "[" INSERTED_1 "][update item id=1 note=NULL]"
                                              "[update item id=1 -> id=2 note=][delete item id=2][truncate item]");
        else
                assert_string_equal(drain(h), "[" INSERTED_1 "][update item id=1 note=a -> id=1 note=NULL]"
                                              "[update item id=1 note=NULL -> id=2 note=][delete item id=2 note=]"
                                              "[truncate item]");
        assert_int_equal(h->changed->identity, known_table(h, "item")->table->identity);
        assert_int_equal(h->changed->n_keys, 1);
        assert_int_equal(h->changed->columns[0].key, 1);
}

static void test_every_operation_has_its_rows(void **state) {
        check_every_operation(*state);
}

static void test_full_identity_gives_the_whole_old_row(void **state) {
        Harness *h = *state;

        sql(h, h->dialect->log_whole_rows);
        check_every_operation(h);
        assert_int_equal(h->changed->identity, IDENTITY_FULL);
}

/* The first column of TABLE is its key, and the others are the dialect's samples. */
static void check_sample_types(const Harness *h, const Table *table) {
        const Column *column = table->columns + 1;

        for (const ValueSample *sample = h->dialect->samples; sample->type; sample++, column++) {
                const TypeDetails *found = &column->details, *wanted = &sample->details;

                if (column->kind != sample->kind || found->length != wanted->length ||
                    found->precision != wanted->precision || found->scale != wanted->scale ||
                    found->is_unsigned != wanted->is_unsigned || found->is_uuid != wanted->is_uuid)
                        fail_msg("%s has kind %d, length %u, precision %u and scale %d", sample->type, column->kind,
                                 found->length, found->precision, found->scale);
                assert_string_equal(column->type,
                                    known_table(h, "sample")->table->columns[column - table->columns].type);
        }
        assert_int_equal(column - table->columns, table->n_columns);
}

static void test_values_and_types_are_the_same_in_catalogue_log_and_snapshot(void **state) {
        _cleanup_(buffer_done) Buffer create = {}, insert = {}, row = {}, nulls = {};
        Harness *h = *state;

        buffer_puts(&create, "CREATE TABLE sample (id integer PRIMARY KEY");
        buffer_puts(&insert, "INSERT INTO sample VALUES (1");
        buffer_puts(&row, " id=1");
        buffer_puts(&nulls, " id=2");
        for (size_t i = 0; h->dialect->samples[i].type; i++) {
                buffer_printf(&create, ", c%zu %s", i, h->dialect->samples[i].type);
                buffer_printf(&insert, ", %s", h->dialect->samples[i].literal);
                buffer_printf(&row, " c%zu=%s", i, h->dialect->samples[i].text);
                buffer_printf(&nulls, " c%zu=NULL", i);
        }
        buffer_putc(&create, ')');
        buffer_putc(&insert, ')');

        sql(h, buffer_string(&create));
        start(h);
        check_sample_types(h, describe(h, h->source, "sample")->table);

        _cleanup_free_ char *logged =
                xasprintf("[insert sample%s][insert sample%s]", buffer_string(&row), buffer_string(&nulls));
        sql(h, buffer_string(&insert), "INSERT INTO sample (id) VALUES (2)");
        assert_string_equal(drain(h), logged);
        check_sample_types(h, h->changed);

        _cleanup_free_ char *scanned = xasprintf("%s;%s;", buffer_string(&row), buffer_string(&nulls));
        (void) take_snapshot(h);
        const Table *table = describe(h, h->snapshot, "sample")->table;
        check_sample_types(h, table);
        assert_int_equal(scan(h, table, NULL), 2);
        assert_string_equal(buffer_string(&h->rows), scanned);
}

static void test_resuming_gives_exactly_what_follows(void **state) {
        Harness *h = *state;

        start(h);
        second_sql(h, "BEGIN", "INSERT INTO item VALUES (9, 'spans the others')");
        sql(h, INSERT_1, "BEGIN", INSERT_2, INSERT_3, "COMMIT");
        second_sql(h, "COMMIT");
        _cleanup_free_ char *all = xstrdup(drain(h));
        assert_int_equal(h->n_commits, 3);

        for (int anew = false; anew <= true; anew++)
                for (size_t i = 0; i <= 3; i++) {
                        const Bookmark at = i == 0 ? h->origin : h->commits[i - 1];

                        if (anew)
                                reconnect(h);
                        assert_ok(h, h->source->ops->continues(h->source, &at.token, at.position, &h->error));
                        resume(h, &at, 0);
                        assert_string_equal(drain(h), all + at.offset);
                }
}

static void test_transaction_that_was_read_in_part_comes_again_whole(void **state) {
        Harness *h = *state;

        start(h);
        sql(h, INSERT_1);
        (void) drain(h);
        sql(h, "BEGIN", INSERT_2, INSERT_3, "COMMIT");
        (void) read_to_change(h);

        (void) start_at(h, &h->token, (SourceStart){h->position, h->position});
        assert_string_equal(drain(h), "[" INSERTED_2 ", " INSERTED_3 "]");
}

static void test_replay_gives_the_same_transactions_at_the_same_positions(void **state) {
        Harness *h = *state;

        start(h);
        sql(h, INSERT_1);
        (void) drain(h);
        sql(h, INSERT_2);
        (void) read_to_change(h);
        const Transaction first = h->transaction;
        (void) drain(h);
        const Bookmark end = h->commits[1];

        reconnect(h);
        if (start_at(h, &end.token, (SourceStart){end.position, h->commits[0].position}) >= end.position)
                skip();
        (void) read_to_change(h);
        assert_int_equal(transaction_stamp(&h->transaction, 0), transaction_stamp(&first, 0));
        (void) drain(h);
        assert_string_equal(buffer_string(&h->transcript) + end.offset, "[" INSERTED_2 "]");
        assert_int_equal(h->commits[2].position, end.position);
}

static void check_refused(Harness *h, const ResumeToken *token, Position after) {
        const SourceOps *ops = h->source->ops;
        Position position;

        resume_token_set(&h->token, token->data, token->size);
        assert_mismatch(h, ops->continues(h->source, token, after, &h->error));
        assert_mismatch(h, ops->start(h->source, &h->token, &(SourceStart){after, after}, &h->error));
        assert_mismatch(h, ops->snapshot->take(h->source, token, after, &position, &h->error));
}

static void test_token_of_another_database_is_refused(void **state) {
        _cleanup_(buffer_done) ResumeToken token = {};
        _cleanup_(source_freep) Source *other = NULL;
        ShortText ours, theirs;
        Harness *h = *state;
        Position position;

        prepare(h);
        assert_ok(h, source_open(config_server(h->config, "depot"), &other, &h->error));
        assert_ok(h, other->ops->provision(other, &position, &token, &h->error));
        assert_ok(h, source_deprovision(other, &h->error));
        check_refused(h, &token, h->origin.position);

        assert_memory_not_equal(&other->identity, &h->source->identity, sizeof other->identity);
        assert_ok(h, other->ops->instance(other, &theirs, &h->error));
        assert_ok(h, h->source->ops->instance(h->source, &ours, &h->error));
        assert_string_not_equal(ours.s, theirs.s);

        resume(h, &h->origin, 0);
        sql(h, INSERT_1);
        assert_string_equal(drain(h), "[" INSERTED_1 "]");
}

static void test_malformed_token_and_position_past_the_log_are_refused(void **state) {
        Harness *h = *state;

        prepare(h);
        check_refused(h, &(ResumeToken){.data = "?", .size = 1}, h->origin.position);
        check_refused(h, &h->origin.token, h->origin.position + 1024 * GIB);
}

static void test_checks_do_not_disturb_a_reader(void **state) {
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_(source_freep) Source *second = NULL;
        ShortText first_instance, second_instance;
        Harness *h = *state;

        start(h);
        sql(h, INSERT_1);
        (void) drain(h);

        assert_ok(h, source_open(h->config->servers, &second, &h->error));
        assert_ok(h, second->ops->continues(second, NULL, 0, &h->error));
        assert_memory_equal(&second->identity, &h->source->identity, sizeof second->identity);
        /* The token may be older than the position. */
        assert_ok(h, second->ops->continues(second, &h->origin.token, h->position, &h->error));

        assert_ok(h, second->ops->check(second, &problems, &h->error));
        FOREACH_ARRAY(problem, problems.errors, problems.n_errors)
                assert_int_equal(message_get(problem->code)->exit_status, 0);
        assert_ok(h, h->source->ops->instance(h->source, &first_instance, &h->error));
        assert_ok(h, second->ops->instance(second, &second_instance, &h->error));
        assert_string_equal(first_instance.s, second_instance.s);

        sql(h, INSERT_2);
        assert_string_equal(drain(h), "[" INSERTED_2 "]");
}

/* Commits two rows at a time, and once more after it is told to stop. Returns NULL, or the database's error. */
static void *write_pairs(void *userdata) {
        Harness *h = userdata;
        const char *failure = NULL;

        for (unsigned id = 0, more = true; more && !failure; id += 2) {
                _cleanup_free_ char *insert = xasprintf("INSERT INTO item (id) VALUES (%u), (%u)", id, id + 1);

                more = h->writing;
                failure = h->dialect->execute(h->second_connection, insert);
        }
        return (void *) failure;
}

static void test_snapshot_holds_exactly_the_transactions_up_to_its_position(void **state) {
        Harness *h = *state;

        start(h);
        (void) second_connection(h);
        for (int round = 0; round < 2; round++) {
                size_t first = h->n_commits, n_before = h->n_changes, n_expected = n_before;

                h->writing = true;
                assert_int_equal(pthread_create(&h->writer, NULL, write_pairs, h), 0);
                (void) read_to_change(h);
                Position position = take_snapshot(h);
                stop_writer(h);
                (void) drain(h);

                for (size_t i = first; i < h->n_commits && h->commits[i].position <= position; i++)
                        n_expected = h->commits[i].n_changes;
                assert_in_range(n_expected, n_before + 2, h->n_changes - 2);
                assert_int_equal(scan(h, known_table(h, "item")->table, NULL), n_expected - n_before);

                sql(h, "TRUNCATE TABLE item");
                (void) drain(h);
        }
}

static void test_snapshot_gives_the_earlier_table_or_asks_for_another(void **state) {
        Harness *h = *state;

        sql(h, INSERT_1);
        prepare(h);
        (void) take_snapshot(h);
        sql(h, CREATE_OTHER);
        assert_null(describe(h, h->snapshot, "other"));

        sql(h, h->dialect->rewrite_item);
        int r = scan(h, known_table(h, "item")->table, NULL);
        if (r != -EAGAIN) {
                assert_ok(h, r);
                assert_string_equal(buffer_string(&h->rows), " id=1 note=a;");
        }

        (void) take_snapshot(h);
        assert_int_equal(scan(h, describe(h, h->snapshot, "item")->table, NULL), 1);
        assert_string_not_equal(buffer_string(&h->rows), " id=1 note=a;");
}

static void test_sums_count_the_rows_that_a_scan_of_each_range_gives(void **state) {
        RangeSum before[8], after[8];
        size_t n_rows = 0, n_different = 0;
        Harness *h = *state;

        if (isempty(h->source->hash_kind.s))
                skip();
        sql(h, INSERT_1, INSERT_2, INSERT_3);
        prepare(h);

        const Table *table = known_table(h, "item")->table;
        const SnapshotOps *ops = h->source->ops->snapshot;
        (void) take_snapshot(h);
        assert_ok(h, ops->sum(h->snapshot, table, NULL, &(HashRanges){7, 8}, before, &h->error));
        for (unsigned i = 0; i < 8; i++) {
                assert_int_equal(scan(h, table, &(HashRanges){7, 8, &(uint8_t){1U << i}}), before[i].n_rows);
                n_rows += before[i].n_rows;
        }
        assert_int_equal(n_rows, 3);

        sql(h, "UPDATE item SET note = 'z' WHERE id = 1");
        (void) take_snapshot(h);
        assert_ok(h, ops->sum(h->snapshot, table, NULL, &(HashRanges){7, 8}, after, &h->error));
        for (unsigned i = 0; i < 8; i++)
                n_different += before[i].sum != after[i].sum;
        assert_in_range(n_different, 1, 2);
}

static void test_head_is_past_every_commit_and_counts_the_bytes_to_it(void **state) {
        Harness *h = *state;

        start(h);
        sql(h, INSERT_1);
        const SourceLog early = head(h, /* settled= */ true, h->origin.position);
        sql(h, INSERT_2);
        const SourceLog late = head(h, /* settled= */ true, h->origin.position);
        (void) drain(h);

        assert_in_range(early.head, h->commits[0].position, h->commits[1].position - 1);
        assert_true(late.head >= h->commits[1].position);
        assert_in_range(early.unread_bytes, 1, late.unread_bytes - 1);
        assert_true(h->source->ops->slot ? late.retained_bytes >= late.unread_bytes : late.retained_bytes == 0);

        /* The database may write to its log by itself, so two answers are comparable only if their heads are equal. */
        for (uint64_t until_usec = now_usec() + PATIENCE_USEC;; assert_true(now_usec() < until_usec)) {
                const SourceLog all = head(h, false, h->origin.position), rest = head(h, false, h->commits[0].position),
                                none = head(h, false, all.head);

                if (none.head != all.head)
                        continue;
                assert_in_range(rest.unread_bytes, 1, all.unread_bytes - 1);
                assert_int_equal(none.unread_bytes, 0);
                break;
        }
}

static void test_marks_come_at_their_positions_if_they_are_asked_for(void **state) {
        HistoryMark first, second;
        Harness *h = *state;

        start(h);
        sql(h, INSERT_1);
        assert_ok(h, h->source->ops->snapshot->mark(h->source, &first, &h->error));
        sql(h, INSERT_2);
        assert_string_equal(drain(h), "[" INSERTED_1 "][" INSERTED_2 "]");
        assert_int_equal(h->mark.position, 0);
        assert_in_range(first.position, h->commits[0].position, h->commits[1].position - 1);

        h->with_marks = true;
        resume(h, &h->origin, 0);
        (void) drain(h);
        assert_memory_equal(&h->mark, &first, sizeof first);

        assert_ok(h, h->source->ops->snapshot->mark(h->source, &second, &h->error));
        assert_string_equal(drain(h), "");
        assert_memory_equal(&h->mark, &second, sizeof second);
        assert_int_not_equal(first.stamp, second.stamp);
}

static int poll_now(Harness *h) {
        int r;

        (void) head(h, /* settled= */ false, h->position);
        catalogue_done(&h->catalogue);
        r = h->source->ops->poll(h->source, &h->catalogue, &h->error);
        assert_ok(h, r);
        return r;
}

/* A driver may rely on the second between two polls, so this reads the stream for that long. */
static int poll_next(Harness *h) {
        for (uint64_t until_usec = now_usec() + USEC_PER_SEC; read_event_by(h, until_usec);)
                assert_int_not_equal(h->event.event.type, EVENT_SCHEMA);
        return poll_now(h);
}

static void test_poll_is_quiet_until_there_is_ddl(void **state) {
        Harness *h = *state;

        start(h);
        uint64_t id = known_table(h, "item")->table->id;
        assert_int_equal(poll_now(h), 1);
        assert_same_definition(catalogue_find(&h->catalogue, id)->table, known_table(h, "item")->table);

        sql(h, INSERT_1, "UPDATE item SET note = 'z'");
        assert_int_equal(poll_next(h), 0);

        sql(h, ADD_PRICE, CREATE_OTHER);
        for (uint64_t until_usec = now_usec() + PATIENCE_USEC; poll_next(h) == 0;)
                assert_true(now_usec() < until_usec);
        assert_int_equal(h->catalogue.n_tables, 2);
        assert_int_equal(table_find_column(catalogue_find(&h->catalogue, id)->table, "price"), 2);

        assert_int_equal(poll_now(h), 0);
        h->source->ops->expect(h->source, h->known);
        assert_int_equal(poll_now(h), 1);
}

static void test_ids_survive_renames_and_are_not_used_again(void **state) {
        Harness *h = *state;

        start(h);
        _cleanup_(table_freep) Table *before = table_copy(known_table(h, "item")->table);

        sql(h, "ALTER TABLE item RENAME COLUMN note TO remark", "ALTER TABLE item RENAME TO thing",
            "ALTER TABLE thing ADD COLUMN note integer", "CREATE TABLE item (id integer PRIMARY KEY)",
            "INSERT INTO thing VALUES (1, 'a', 2)");
        assert_contains(drain(h), "insert thing id=1 remark=a note=2");

        const Table *const tables[] = {h->changed, describe(h, h->source, "thing")->table};
        FOREACH_ARRAY(table, tables, ELEMENTSOF(tables)) {
                assert_int_equal((*table)->id, before->id);
                assert_int_equal((*table)->columns[0].id, before->columns[0].id);
                assert_int_equal((*table)->columns[1].id, before->columns[1].id);
                assert_in_range((*table)->columns[2].id, before->last_id + 1, (*table)->last_id);
        }
        assert_int_not_equal(describe(h, h->source, "item")->table->id, before->id);
}

static const SourceEvent *read_doubt(Harness *h, Doubt doubt, const char *table) {
        const SourceEvent *e = read_to_change(h);

        assert_int_equal(e->event.type, EVENT_DOUBT);
        assert_int_equal(e->doubt, doubt);
        assert_string_equal(e->event.change.table->name, table);
        return e;
}

static void test_unwanted_change_is_dropped_unless_the_answer_asks_for_it(void **state) {
        Harness *h = *state;

        sql(h, CREATE_OTHER);
        start(h);
        PrepServer only_item = *h->known;
        only_item.tables = known_table(h, "item");
        only_item.n_tables = 1;
        h->source->ops->expect(h->source, &only_item);

        sql(h, "BEGIN", "INSERT INTO other VALUES (1), (2)", "COMMIT", "INSERT INTO other VALUES (3), (4)");
        (void) read_doubt(h, DOUBT_UNWANTED, "other");
        uint64_t first_id = h->transaction.id;
        (void) read_doubt(h, DOUBT_UNWANTED, "other");
        assert_int_not_equal(h->transaction.id, first_id);

        h->source->ops->expect(h->source, h->known);
        (void) drain(h);
        assert_string_equal(buffer_string(&h->transcript), "[insert other id=3, insert other id=4]");
}

static void test_updates_and_deletes_of_an_insertonly_table_are_dropped(void **state) {
        Harness *h = *state;

        start(h);
        known_table(h, "item")->rule.insert_only = true;
        h->source->ops->expect(h->source, h->known);

        sql(h, INSERT_1, "UPDATE item SET note = 'z'", "DELETE FROM item", "TRUNCATE TABLE item");
        assert_string_equal(drain(h), "[" INSERTED_1 "][truncate item]");
}

static void test_change_under_an_unknown_definition_is_held_until_that_is_known(void **state) {
        Harness *h = *state;

        start(h);
        sql(h, ADD_PRICE, "INSERT INTO item VALUES (1, 'a', 5)");
        assert_int_equal(table_find_column(read_doubt(h, DOUBT_ALTERED, "item")->present->table, "price"), 2);
        for (int i = 0; i < 3; i++)
                assert_contains(read_doubt(h, DOUBT_UNKNOWN_DEFINITION, "item")->difference, "column price");
        assert_int_equal(h->n_changes, 0);

        prepare(h);
        assert_in_order(drain(h), INSERTED_1 " price=5");
        assert_int_equal(h->n_changes, 1);
}

static void test_doubt_tells_that_the_table_is_gone(void **state) {
        Harness *h = *state;

        sql(h, CREATE_OTHER);
        start(h);
        sql(h, ADD_PRICE, "INSERT INTO item VALUES (1, 'a', 5)", "DROP TABLE item");
        assert_null(read_doubt(h, DOUBT_ALTERED, "item")->present);

        prepare(h);
        assert_in_order(drain(h), INSERTED_1 " price=5", "dropped item", "revision]");
}

static void test_without_expect_changes_come_as_the_log_describes_them(void **state) {
        Harness *h = *state;

        assert_null(write_prep(h));
        resume(h, &h->origin, 0);
        sql(h, INSERT_1, ADD_PRICE, "INSERT INTO item VALUES (2, 'b', 5)");
        assert_int_equal(read_to_change(h)->event.type, EVENT_CHANGE);
        assert_int_equal(read_to_change(h)->event.type, EVENT_CHANGE);
        (void) drain(h);
        assert_string_equal(buffer_string(&h->transcript), "[" INSERTED_1 "][" INSERTED_2 " price=5]");
}

/* With PREPARING, each definition is prepared before the next replaces it, though none of the log is read. */
static void check_backlog(Harness *h, bool preparing) {
        static const struct {
                const char *alter, *insert, *entry;
                size_t n_columns;
        } steps[] = {
                {NULL, INSERT_1, INSERTED_1, 2},
                {ADD_PRICE, "INSERT INTO item VALUES (2, 'b', 5)", INSERTED_2 " price=5", 3},
                {"ALTER TABLE item RENAME COLUMN note TO remark", "INSERT INTO item VALUES (3, 'c', 6)",
                 "insert item id=3 remark=c price=6", 3},
                {"ALTER TABLE item RENAME TO thing", "INSERT INTO thing VALUES (4, 'd', 7)",
                 "insert thing id=4 remark=d price=7", 3},
        };

        prepare(h);
        FOREACH_ARRAY(step, steps, ELEMENTSOF(steps)) {
                sql(h, step->alter);
                sql(h, step->insert);
                if (preparing)
                        prepare(h);
        }
        _cleanup_(table_freep) Table *last = table_copy(describe(h, h->source, "thing")->table);

        reconnect(h);
        resume(h, &h->origin, 0);
        FOREACH_ARRAY(step, steps, ELEMENTSOF(steps)) {
                while (read_to_change(h)->event.type == EVENT_DOUBT)
                        answer_doubt(h, &h->event);

                assert_contains(buffer_string(&h->transcript), step->entry);
                assert_int_equal(h->changed->id, last->id);
                assert_int_equal(h->changed->revision, 0);
                assert_int_equal(h->changed->n_columns, step->n_columns);
                for (size_t i = 0; i < step->n_columns; i++)
                        assert_int_equal(h->changed->columns[i].id, last->columns[i].id);
        }
        assert_in_order(drain(h), "defined thing id remark price", "revision]");
        assert_int_equal(h->n_changes, ELEMENTSOF(steps));
}

static void test_change_in_a_backlog_has_the_definition_that_it_was_made_under(void **state) {
        check_backlog(*state, /* preparing= */ true);
}

static void test_change_has_its_definition_even_if_that_was_never_prepared(void **state) {
        check_backlog(*state, /* preparing= */ false);
}

static void test_new_revision_is_announced_after_the_earlier_changes(void **state) {
        Harness *h = *state;

        sql(h, CREATE_OTHER, "CREATE TABLE spare (id integer PRIMARY KEY)");
        start(h);
        sql(h, INSERT_1, "INSERT INTO other VALUES (1)", "INSERT INTO spare VALUES (2)");
        sql(h, h->dialect->rewrite_item, "DROP TABLE other", "ALTER TABLE spare RENAME TO other");
        prepare(h);

        /* A destination must not alter a table that it is about to copy again, and needs the dropped table's name. */
        const char *transcript = drain(h);
        assert_in_order(transcript, "insert other id=1", "insert spare id=2", "dropped other", "defined other id",
                        "revision]");
        assert_in_order(transcript, INSERTED_1, "gap item", "defined item id note", "revision]");
        assert_int_equal(h->revision, h->known->revision);
        assert_int_equal(h->gap_since, known_table(h, "item")->since);
}

static void test_idle_source_announces_past_every_position_that_it_has_given(void **state) {
        Harness *h = *state;

        start(h);
        sql(h, "ALTER TABLE item ADD COLUMN twice integer GENERATED ALWAYS AS (id * 2) STORED");
        _cleanup_(prep_freep) Prep *earlier = write_prep(h);
        const PrepServer *next = h->known;

        /* The stream reaches the end of the log before the driver hears of the revision, and nothing more is written.
         */
        h->known = prep_server(earlier, "shop");
        assert_string_equal(drain(h), "");
        Position given = h->position;

        h->known = next;
        h->source->ops->expect(h->source, h->known);
        assert_in_order(drain(h), "defined item id note", "revision]");
        assert_true(h->announced > given);
        assert_same_definition(h->defined, known_table(h, "item")->table);
        assert_int_equal(h->defined->n_columns + h->defined->n_derived, 3);

        h->source->ops->expect(h->source, h->known);
        sql(h, "INSERT INTO item (id, note) VALUES (1, 'a')");
        assert_null(strstr(drain(h), "defined"));
}

static void test_revision_is_announced_again_only_if_the_caller_has_not_stored_it(void **state) {
        Harness *h = *state;

        sql(h, CREATE_OTHER);
        start(h);
        sql(h, "DROP TABLE other", h->dialect->rewrite_item);
        prepare(h);
        (void) drain(h);
        sql(h, INSERT_1);
        assert_string_equal(drain(h), "[" INSERTED_1 "]");
        const Bookmark inserted = h->commits[h->n_commits - 1];

        /* The ring has lost its end, but a destination may already have the insert. */
        reconnect(h);
        resume(h, &h->origin, h->revision = 0);
        assert_in_order(drain(h), INSERTED_1, "dropped other", "defined item id note", "revision]");
        assert_true(h->announced > inserted.position);

        reconnect(h);
        resume(h, &inserted, h->revision = 0);
        assert_in_order(drain(h), "gap item", "defined item id note", "revision]");

        reconnect(h);
        resume(h, &h->commits[h->n_commits - 1], h->revision);
        sql(h, INSERT_2, INSERT_3);
        assert_string_equal(drain(h), "[" INSERTED_2 "][" INSERTED_3 "]");
}

static void test_new_table_has_a_gap_before_its_first_change(void **state) {
        Harness *h = *state;

        start(h);
        sql(h, CREATE_OTHER, "INSERT INTO other VALUES (1)");
        Position written = head(h, /* settled= */ true, 0).head;
        prepare(h);
        sql(h, "INSERT INTO other VALUES (2)");
        assert_in_order(drain(h), "gap other", "insert other id=2");
        assert_true(h->gap_since >= written);
}

/* Rewrites the table between two inserts. Returns a position that is before the rewrite. */
static Position rewrite_between_inserts(Harness *h) {
        sql(h, INSERT_1);
        (void) drain(h);
        sql(h, h->dialect->rewrite_item, INSERT_2);
        return h->position;
}

static void test_no_change_of_a_rewritten_table_comes_before_its_gap(void **state) {
        Harness *h = *state;

        start(h);
        assert_int_equal(poll_now(h), 1);
        Position before = rewrite_between_inserts(h);
        assert_in_order(drain(h), "gap item", INSERTED_2);
        assert_true(h->gap_since > before);
}

static void test_gap_comes_first_in_a_backlog_too(void **state) {
        Harness *h = *state;

        start(h);
        Position before = rewrite_between_inserts(h);
        stop(h);
        prepare(h);
        reconnect(h);
        resume(h, &h->commits[0], 0);
        assert_in_order(drain(h), "gap item", INSERTED_2);
        assert_true(h->gap_since > before);
}

static void test_gap_comes_before_a_change_that_is_later_than_the_prep_file(void **state) {
        Harness *h = *state;

        start(h);
        sql(h, INSERT_1);
        (void) drain(h);
        sql(h, h->dialect->rewrite_item);
        prepare(h);
        sql(h, INSERT_2, INSERT_3);
        assert_in_order(drain(h), "gap item", INSERTED_2, INSERTED_3);

        reconnect(h);
        resume(h, &h->commits[0], h->revision = 0);
        assert_in_order(drain(h), "gap item", INSERTED_2, INSERTED_3);
}

static void test_change_that_cannot_be_delivered_is_withheld_in_its_place(void **state) {
        Harness *h = *state;

        if (!h->dialect->create_withheld)
                skip();
        sql(h, h->dialect->create_withheld);
        start(h);
        sql(h, INSERT_1, h->dialect->cause_withholding, INSERT_2);
        assert_in_order(drain(h), INSERTED_1, "withheld part", INSERTED_2);
        assert_int_equal(h->n_changes, 2);
}

static void test_slot_keeps_all_that_was_not_released(void **state) {
        Harness *h = *state;

        if (!h->source->ops->slot)
                skip();
        start(h);
        sql(h, INSERT_1, INSERT_2);
        (void) drain(h);
        h->released = h->commits[0].position;
        assert_ok(h, source_release(h->source, h->released, &h->error));

        reconnect(h);
        resume(h, &h->commits[0], 0);
        assert_string_equal(drain(h), "[" INSERTED_2 "]");
}

static void test_source_without_its_slot_does_not_continue(void **state) {
        Harness *h = *state;
        const SourceOps *ops = h->source->ops;

        if (!ops->slot)
                skip();
        assert_int_equal(ops->slot->exists(h->source, &h->error), 0);
        prepare(h);
        assert_int_equal(ops->slot->exists(h->source, &h->error), 1);

        _cleanup_free_ char *statement = ops->slot->drop_statement(h->config->servers->slot);
        sql(h, statement);
        assert_int_equal(ops->slot->exists(h->source, &h->error), 0);
        assert_int_equal(head(h, /* settled= */ false, 0).retained_bytes, 0);
        assert_mismatch(h, ops->continues(h->source, &h->origin.token, h->origin.position, &h->error));
        /* A snapshot needs none. */
        assert_true(take_snapshot(h) >= h->origin.position);

        assert_ok(h, ops->provision(h->source, &h->origin.position, &h->origin.token, &h->error));
        assert_ok(h, ops->slot->drop(h->source, &h->error));
        assert_int_equal(ops->slot->exists(h->source, &h->error), 0);
}

static void test_log_carries_exactly_what_is_published(void **state) {
        _cleanup_(buffer_done) Buffer script = {};
        Harness *h = *state;
        const PublicationOps *ops = h->source->ops->publication;

        if (!ops)
                skip();
        sql(h, CREATE_OTHER);
        assert_int_equal(describe(h, h->source, "item")->published, PUBLISH_NOTHING);
        assert_null(write_prep(h));

        const PublishedTable inserts = {known_table(h, "item")->table, PUBLISH_INSERTS};
        assert_ok(h, ops->publish(h->source, &inserts, 1, &script, &h->error));
        assert_int_equal(describe(h, h->source, "item")->published, PUBLISH_ALL);
        assert_contains(buffer_string(&script), "item");

        assert_ok(h, ops->publish(h->source, &inserts, 1, NULL, &h->error));
        assert_int_equal(describe(h, h->source, "other")->published, PUBLISH_NOTHING);
        assert_int_equal(describe(h, h->source, "item")->published, PUBLISH_INSERTS);
        assert_true(h->source->ops
                            ->compare_fingerprints(known_table(h, "item")->fingerprint,
                                                   describe(h, h->source, "item")->fingerprint)
                            .was_republished);

        resume(h, &h->origin, 0);
        sql(h, INSERT_1, "INSERT INTO other VALUES (1)", "DELETE FROM item", "TRUNCATE TABLE item");
        assert_string_equal(drain(h), "[" INSERTED_1 "][truncate item]");

        stop(h);
        assert_ok(h, ops->drop(h->source, &h->error));
        assert_int_equal(describe(h, h->source, "item")->published, PUBLISH_NOTHING);
}

static void test_only_writers_that_were_open_at_the_first_check_count(void **state) {
        Harness *h = *state;
        const PublicationOps *ops = h->source->ops->publication;

        if (!ops)
                skip();
        uint64_t id = describe(h, h->source, "item")->table->id;

        sql(h, "BEGIN", INSERT_1);
        assert_int_equal(ops->check_writers(h->source, &id, 1, &h->error), -EBUSY);
        second_sql(h, "BEGIN", INSERT_2);
        assert_int_equal(ops->check_writers(h->source, &id, 1, &h->error), -EBUSY);
        sql(h, "COMMIT");
        assert_ok(h, ops->check_writers(h->source, &id, 1, &h->error));
        assert_int_equal(ops->check_writers(h->source, &id, 1, &h->error), -EBUSY);
}

static void test_sequence_is_listed_with_its_column_and_read(void **state) {
        _cleanup_(sequence_list_done) SequenceList list = {};
        Harness *h = *state;
        const SourceSequenceOps *ops = h->source->ops->sequences;
        Sequence sequence;

        if (!ops)
                skip();
        sql(h, h->dialect->create_numbered, "INSERT INTO numbered (note) VALUES ('a'), ('b')");
        assert_ok(h, ops->list(h->source, &list, &h->error));
        assert_int_equal(list.n_sequences, 1);
        assert_int_equal(list.sequences->n_uses, 1);
        assert_int_equal(list.sequences->uses->table_id, describe(h, h->source, "numbered")->table->id);
        assert_string_equal(list.sequences->uses->column, "id");

        assert_ok(h, ops->read(h->source, list.sequences->id, &sequence, &h->error));
        assert_int_equal(sequence.value + (sequence.used ? sequence.increment : 0), 3);
}

#define CONTRACT_TESTS(test)                                                                                           \
        test(test_transactions_come_whole_and_in_commit_order), test(test_rolled_back_work_never_appears),             \
                test(test_every_operation_has_its_rows), test(test_full_identity_gives_the_whole_old_row),             \
                test(test_values_and_types_are_the_same_in_catalogue_log_and_snapshot),                                \
                test(test_resuming_gives_exactly_what_follows),                                                        \
                test(test_transaction_that_was_read_in_part_comes_again_whole),                                        \
                test(test_replay_gives_the_same_transactions_at_the_same_positions),                                   \
                test(test_token_of_another_database_is_refused),                                                       \
                test(test_malformed_token_and_position_past_the_log_are_refused),                                      \
                test(test_checks_do_not_disturb_a_reader),                                                             \
                test(test_snapshot_holds_exactly_the_transactions_up_to_its_position),                                 \
                test(test_snapshot_gives_the_earlier_table_or_asks_for_another),                                       \
                test(test_sums_count_the_rows_that_a_scan_of_each_range_gives),                                        \
                test(test_head_is_past_every_commit_and_counts_the_bytes_to_it),                                       \
                test(test_marks_come_at_their_positions_if_they_are_asked_for),                                        \
                test(test_poll_is_quiet_until_there_is_ddl), test(test_ids_survive_renames_and_are_not_used_again),    \
                test(test_unwanted_change_is_dropped_unless_the_answer_asks_for_it),                                   \
                test(test_updates_and_deletes_of_an_insertonly_table_are_dropped),                                     \
                test(test_change_under_an_unknown_definition_is_held_until_that_is_known),                             \
                test(test_doubt_tells_that_the_table_is_gone),                                                         \
                test(test_without_expect_changes_come_as_the_log_describes_them),                                      \
                test(test_change_in_a_backlog_has_the_definition_that_it_was_made_under),                              \
                test(test_change_has_its_definition_even_if_that_was_never_prepared),                                  \
                test(test_new_revision_is_announced_after_the_earlier_changes),                                        \
                test(test_idle_source_announces_past_every_position_that_it_has_given),                                \
                test(test_revision_is_announced_again_only_if_the_caller_has_not_stored_it),                           \
                test(test_new_table_has_a_gap_before_its_first_change),                                                \
                test(test_no_change_of_a_rewritten_table_comes_before_its_gap),                                        \
                test(test_gap_comes_first_in_a_backlog_too),                                                           \
                test(test_gap_comes_before_a_change_that_is_later_than_the_prep_file),                                 \
                test(test_change_that_cannot_be_delivered_is_withheld_in_its_place),                                   \
                test(test_slot_keeps_all_that_was_not_released), test(test_source_without_its_slot_does_not_continue), \
                test(test_log_carries_exactly_what_is_published),                                                      \
                test(test_only_writers_that_were_open_at_the_first_check_count),                                       \
                test(test_sequence_is_listed_with_its_column_and_read)
