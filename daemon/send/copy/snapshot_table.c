/* Copies one table: prepares it at the destination, fills or repairs it, and updates its checkpoint. */

#include "apply/alter_table.h"
#include "base/file.h"
#include "base/strv.h"
#include "base/terminal.h"
#include "base/wait.h"
#include "log/log.h"
#include "log/trace.h"
#include "schema/rule_change.h"
#include "send/copy/internal.h"
#include "send/copy/reconcile.h"
#include "send/session/schema_sync.h"
#include "send/session/skip.h"
#include "send/session/withdrawn_tables.h"
#include "state/stop_marker.h"

#define SHOW_INTERVAL_USEC (250 * USEC_PER_MSEC)

/* Empties the destination's table, unless it is being repaired, and alters it to the present definition. */
static int clear_table(Session *s, const CopyTable *t, TableCheckpoint *entry, Error *error) {
        _cleanup_(table_freep) Table *old = table_copy(entry->table);
        const Mapping *mapping = t->writer.mapping;
        Sink *sink = s->applier.sink;
        const char *origin = mapping->spec.origin;
        int r = 0;

        table_rename(old, old->schema, table_checkpoint_place(entry));
        if (!t->repair)
                r = sink->ops->ddl->clear(
                        sink, &(SinkTableSpec){old, origin && table_find_column(old, origin) >= 0 ? origin : NULL},
                        /* keep_readers= */ false, error);
        return r >= 0 && alter_table_is_needed(entry, mapping->table, true)
                       ? schema_sync_alter(s, entry, mapping, true, error)
                       : r;
}

/* Opens the table's writer. Unless the table is being repaired, it holds none of this server's rows afterwards. */
static int open_table(Copy *c, CopyTable *t, Error *error) {
        Change truncate = {.op = OP_TRUNCATE, .table = t->writer.mapping->table, .transaction = &c->snapshot};
        _cleanup_(buffer_done) Buffer report = {};
        Session *s = c->session;
        Sink *sink = s->applier.sink;
        TableCheckpoint *entry = checkpoints_find(&s->checkpoints, t->prepared->table->id);
        TableCheckpoint *holder = checkpoints_find_place(&s->checkpoints, t->prepared->table->id, truncate.table);
        int r = 0;

        /* `as` now names another destination table. The former one keeps its rows. */
        if (entry && entry->mapping != snapshot_mapping_hash(s, t->prepared) &&
            !streq(entry->table->label, truncate.table->label)) {
                if (sink_has(sink, SINK_TABLES))
                        withdrawn_mark(s, checkpoints_detach(&s->checkpoints, &s->checkpoints, entry));
                TAKE_PTR(entry)->gone = true;
        }
        if (!entry && holder && t->replace) {
                checkpoints_change(&s->checkpoints, holder->id)->gone = true;
                c->plan_again = c->plan_again || prep_table(s->tables, holder->id);
        }
        if (entry && sink_has(sink, SINK_TABLES))
                r = clear_table(s, t, entry, error);
        if (r >= 0)
                r = alter_table_free_name(sink, &s->checkpoints, t->prepared->table->id, truncate.table, &report,
                                          error);
        if (r >= 0)
                r = table_writer_open(&s->applier, &t->writer, true, error);
        if (r < 0)
                return r;

        schema_sync_report(s, truncate.table, &report);
        if (t->repair)
                return 0;

        truncate.seq = c->seq++;
        return t->replace && (!entry || !sink_has(sink, SINK_TABLES))
                       ? applier_write(&s->applier, &t->writer, &truncate, error)
                       : 0;
}

static void record_checkpoint(Session *s, CopyTable *t, Position copied) {
        const PrepTable *prepared = t->prepared;
        TableCheckpoint *entry = checkpoints_change(&s->checkpoints, prepared->table->id);
        Table *table = table_copy(t->writer.mapping->table);

        table_free(entry->table);
        entry->table = table;
        entry->substitute_name = mfree(entry->substitute_name);
        entry->mapping = snapshot_mapping_hash(s, prepared);
        entry->copied = t->goes_on ? entry->copied : copied;
        entry->repaired = t->goes_on ? copied : 0;
        entry->state = TABLE_STREAMING;
        table_writer_done(&s->applier, &t->writer);
}

/* Returns 1 if T must be copied in spite of copy = false. A new table must, because the log lacks the rows that it
 * got before it was published. */
static int must_be_copied(Session *s, const CopyTable *t, Error *error) {
        Sink *sink = s->applier.sink;
        int r;

        if (t->replace || t->takes_name || t->only_parked)
                return 1;
        if (!t->prepared->is_new || t->prepared->since <= s->record.start)
                return 0;

        r = sink->ops->inspect(sink, &t->writer.mapping->spec, server_status_init_id(s->status), error);
        return r < 0 ? r : r == 0;
}

int snapshot_adopt_tables(Copy *c, Error *error) {
        size_t n_left = 0;

        for (size_t i = 0; i < c->n_tables; i++) {
                CopyTable t = TAKE_STRUCT(c->tables[i]);
                int r = must_be_copied(c->session, &t, error);

                if (r > 0) {
                        c->tables[n_left++] = t;
                        continue;
                }

                if (r == 0)
                        r = open_table(c, &t, error);
                if (r >= 0)
                        record_checkpoint(c->session, &t, t.prepared->since);
                table_writer_done(&c->session->applier, &t.writer);
                if (r < 0)
                        return r;
        }
        c->n_tables = n_left;
        return 0;
}

/* Draws the progress of a sender in the foreground. A table without statistics has too low an estimate, and once the
 * count passes the estimate, no total is shown. */
static void show_bar(const Session *s) {
        const DestinationRecord *record = &s->record;

        progress_show(s->destination->name, record->copy_rows_done,
                      record->copy_rows > record->copy_rows_done ? record->copy_rows : 0,
                      "%" PRIu64 " rows copied, table %" PRIu64 " of %" PRIu64, record->copy_rows_done,
                      record->copy_tables_done + 1, record->copy_tables);
}

int snapshot_check_allowed(Copy *c) {
        _cleanup_(error_list_done) ErrorList problems = {};
        const Session *s = c->session;

        if (!wait_reload_is_pending() && !prep_is_outdated(s->config, s->prep))
                return 0;

        uint64_t stamp = file_stamp(s->config->path);
        if (stamp != c->edited_stamp) {
                c->edited_stamp = stamp;
                c->edited = config_free(c->edited);
                (void) config_load(s->config->path, &c->edited, &problems);
        }

        /* A pooled sender reloads between turns, so its turn has to end. */
        FOREACH_ARRAY(t, c->tables + c->n_committed, c->n_uncommitted)
                if (c->edited && !rules_allow_table(c->edited, s->server, s->destination, t->prepared))
                        return s->pooled ? -ECANCELED : -ERESTART;
        return 0;
}

static int show_progress(Copy *c, Error *error) {
        uint64_t now = now_usec();
        int r = wait_check();

        if (r < 0 || now < c->shown_usec + SHOW_INTERVAL_USEC)
                return r;

        if (c->session->pooled && stop_marker_is_set(c->session->server, c->session->destination->name))
                return -ECANCELED;
        r = snapshot_check_allowed(c);
        if (r < 0)
                return r;

        c->session->record.copy_elapsed_usec += now - c->shown_usec;
        c->shown_usec = now;
        notify_status("copying: table %" PRIu64 " of %" PRIu64 ", %" PRIu64 " rows so far",
                      c->session->record.copy_tables_done + 1, c->session->record.copy_tables,
                      c->session->record.copy_rows_done);
        show_bar(c->session);
        return session_publish(c->session, UNSYNCED, error);
}

static int copy_rows(Copy *c, CopyTable *t, Error *error) {
        Applier *applier = &c->session->applier;
        Change change = {.op = OP_READ, .table = t->prepared->table, .transaction = &c->snapshot}, mapped;
        int r;

        trace_stage(STAGE_SOURCE);
        r = c->source->ops->snapshot->scan(c->source, t->prepared->table, NULL, NULL, error);
        while (r >= 0 && (r = c->source->ops->snapshot->scan_next(c->source, &change.after, error)) > 0) {
                change.seq = c->seq++;
                r = !t->only_parked || parking_has_key(applier->parking, t->writer.mapping, change.table, change.after)
                            ? skip_map_change(c->session, &t->writer, &change, &mapped, error)
                            : 0;
                if (r > 0)
                        r = applier_write(applier, &t->writer, &mapped, error);
                if (r >= 0 && ++c->session->record.copy_rows_done % 256 == 0)
                        r = show_progress(c, error);
        }
        if (r >= 0)
                r = isolator_conclude(applier, error);
        return r < 0 ? r : applier_settle(applier, error);
}

static int show_compared(void *userdata, uint64_t n_done, Error *error) {
        Copy *c = userdata;

        c->session->record.copy_rows_done = MAX(c->session->record.copy_rows_done, c->n_rows_before + n_done);
        return show_progress(c, error);
}

/* Repairs the table. If it must be copied after all, leaves it open and empty, and clears t->repair. */
static int repair_rows(Copy *c, CopyTable *t, Error *error) {
        Sink *sink = c->session->applier.sink;
        _cleanup_(table_diff_done) TableDiff comparison = {
                c->source, sink, t->writer.merge.sink_table, t->writer.mapping, NULL, t->n_estimated, show_compared, c};
        int r;

        c->n_rows_before = c->session->record.copy_rows_done;
        r = reconcile_table(c->session, &t->writer, &comparison,
                            (ReconcileScope){t->prepared->rule.insert_only, t->only_parked, t->only_filtered},
                            &c->snapshot, error);
        c->session->record.copy_rows_done = c->n_rows_before + (r > 0 ? comparison.n_rows : 0);
        if (r != 0)
                return r;

        log_message(MSG_REPAIR_STARTED,
                    "The surplus rows of %s at %s cannot be deleted one by one, so it is emptied and copied.",
                    t->writer.mapping->table->label, c->session->destination->name);
        t->repair = false;
        r = t->writer.merge.sink_table ? 0 : table_writer_open(&c->session->applier, &t->writer, false, error);
        return r < 0 ? r
                     : applier_write(&c->session->applier, &t->writer,
                                     &(Change){OP_TRUNCATE, t->writer.mapping->table, .transaction = &c->snapshot},
                                     error);
}

int snapshot_copy_table(Copy *c, CopyTable *t, Error *error) {
        int r;

        trace_stage(STAGE_DESTINATION);
        c->n_uncommitted++;
        t->writer.copied = c->snapshot.position;
        t->writer.may_park = true;
        r = snapshot_check_allowed(c);
        if (r >= 0)
                r = open_table(c, t, error);
        if (r >= 0 && t->repair)
                r = repair_rows(c, t, error);
        if (r >= 0 && !t->repair)
                r = copy_rows(c, t, error);
        if (r == -EAGAIN)
                error_table(error, t->prepared->table->label);
        if (r < 0 && t->may_give_up && (t->repair || c->session->applier.isolating_errors) &&
            (error_is_refusal(error) || error->code == MSG_DESTINATION_TABLE || error->code == MSG_COMPARE_SPILL))
                c->given_up = t->prepared;
        else if (r < 0 && t->repair && error->code == MSG_DESTINATION_REJECTED)
                skip_offer_resync(c->session, t->prepared->table, error);
        if (r < 0)
                return r;

        record_checkpoint(c->session, t, c->snapshot.position);
        c->session->record.copy_tables_done++;
        return 0;
}
