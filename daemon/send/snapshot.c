/* Copies the tables that a destination has no position for, from one snapshot. That serves the first start, a new
 * destination, a new table and a resync alike. A repair is a copy that writes only what differs; see reconcile.c. */

#include "base/wait.h"
#include "log/log.h"
#include "log/trace.h"
#include "schema/diff.h"
#include "schema/table_selection.h"
#include "send/reconcile.h"
#include "send/snapshot_internal.h"
#include "server/source_snapshot.h"

/* Small tables share a transaction at the destination. */
#define SMALL_TABLE_ROWS 1000
#define COMMIT_INTERVAL_USEC (250 * USEC_PER_MSEC)
/* A copy that has begun anew this often in a row draws a warning. */
#define GIVE_WAY_QUIETLY 3

static void copy_done(Copy *c) {
        compactor_done(&c->d->applier.compactor);
        FOREACH_ARRAY(t, c->tables, c->n_tables)
                table_writer_done(&c->d->applier, &t->writer);
        free(c->tables);
        source_free(c->source);
        config_free(c->edited);
}

/* Whether the destination follows no table, and so needs nothing from before the snapshot. */
static bool follows_nothing(const Sender *d) {
        size_t i = 0;

        for (const TableCheckpoint *entry; (entry = checkpoints_next(&d->checkpoints, &i));)
                if (table_state_gets_changes(entry->state) || entry->state == TABLE_TO_CHECK)
                        return false;
        return true;
}

static int open_snapshot(Copy *c, Error *error) {
        Sender *d = c->d;
        int r;

        if (d->copy_wait.source) {
                c->source = TAKE_PTR(d->copy_wait.source);
                c->snapshot.position = d->copy_wait.snapshot;
                c->follows_stream = false;
                return 0;
        }

        r = source_open(d->server, &c->source, error);
        if (r >= 0)
                r = sender_publish(d, GAUGE, error);
        if (r >= 0)
                r = source_snapshot_take_for(&d->record, c->source, d->status, d->ring.position, &c->snapshot.position,
                                             error);
        return r < 0 ? r : sender_publish(d, DURABLE, error);
}

static int take_snapshot(Copy *c, Error *error) {
        _cleanup_(catalogue_done) Catalogue catalogue = {};
        DestinationRecord *record = &c->d->record;
        Sender *d = c->d;
        int r;

        /* A copy that goes on keeps its counts. */
        if (record->copy_tables - record->copy_tables_done != c->n_tables) {
                record->copy_tables = c->n_tables;
                record->copy_tables_done = record->copy_rows_done = record->copy_elapsed_usec = 0;
        }
        record->state = WORKER_COPYING;
        record->catching_up = true;
        record->prep_usec = 0;
        notify_status("copying: waiting for a snapshot, which takes until the source's open transactions end");

        trace_stage(STAGE_SOURCE);
        r = open_snapshot(c, error);
        if (r >= 0)
                r = table_selection_describe(NULL, c->source, d->tables, &catalogue, error);
        if (r < 0)
                return r;

        record->copy_rows = record->copy_rows_done;
        FOREACH_ARRAY(t, c->tables, c->n_tables) {
                const SourceTable *now = catalogue_find(&catalogue, t->prepared->table->id);

                if (schema_diff_compare(c->source, t->prepared, now, error) >= VERDICT_CHANGED)
                        return -EPROTO;
                /* Were it dropped before the extractor has seen it, its rows would stay. */
                if (!c->source->ops->fingerprint_has_all_parts(t->prepared->fingerprint, now->fingerprint))
                        return definition_changed(d->server->name, now->table,
                                                  "it has a partition that the extractor has not seen", error);
                record->copy_rows += now->n_rows;
                t->n_estimated = now->n_rows;
        }

        c->snapshot.commit_usec = wall_usec();
        c->shown_usec = now_usec();
        if (follows_nothing(d)) {
                record->position = MAX(record->position, c->snapshot.position);
                d->reader_positioned = false;
        }
        return sender_publish(d, GAUGE, error);
}

/* Where the rows of a copy that is broken off stay, the next must replace them: the source may have deleted some. */
static int note_copy_begun(Copy *c, Error *error) {
        Sender *d = c->d;

        FOREACH_ARRAY(t, c->tables, c->n_tables)
                if (!t->replace && !t->only_parked) {
                        TableCheckpoint *entry = checkpoints_change(&d->checkpoints, t->prepared->table->id);

                        entry->state = TABLE_TO_COPY;
                        entry->table = table_copy(t->writer.mapping->table);
                }
        return d->checkpoints.dirty ? sender_commit(d, d->record.position, error) : 0;
}

static int commit_tables(Copy *c, Error *error) {
        Sender *d = c->d;
        int r;

        /* The rules are checked last, after any wait for the destination. */
        r = d->applier.sink->ops->flush(d->applier.sink, error);
        if (r >= 0)
                r = snapshot_check_allowed(c);
        if (r >= 0)
                r = sender_commit(d, d->record.position, error);

        c->n_committed += c->n_uncommitted;
        c->n_uncommitted = 0;
        return r;
}

/* Returns 1 if it got through all of them. */
static int copy_tables(Copy *c, uint64_t until_usec, Error *error) {
        Sender *d = c->d;
        uint64_t committed_usec = now_usec(), n_tables = d->record.copy_tables_done, n_rows = d->record.copy_rows_done;
        int r = 0;

        for (size_t i = 0; i < c->n_tables; i++) {
                r = snapshot_copy_table(c, &c->tables[i], error);
                if (r >= 0 && i + 1 < c->n_tables && c->tables[i + 1].n_estimated <= SMALL_TABLE_ROWS &&
                    !skip_is_open(d) && now_usec() < committed_usec + COMMIT_INTERVAL_USEC)
                        continue;
                if (r >= 0)
                        r = commit_tables(c, error);
                if (r < 0) {
                        d->record.copy_tables_done = n_tables;
                        d->record.copy_rows_done = n_rows;
                        return r;
                }

                if (d->n_gave_way >= GIVE_WAY_QUIETLY)
                        sender_clear_error(d);
                d->n_gave_way = 0;
                committed_usec = now_usec();
                n_tables = d->record.copy_tables_done;
                n_rows = d->record.copy_rows_done;
                r = sender_publish(d, GAUGE, error);
                if (r < 0 || (i + 1 < c->n_tables && committed_usec >= until_usec))
                        return r;
        }
        return 1;
}

static int run(Copy *c, uint64_t until_usec, Error *error) {
        Sender *d = c->d;
        int r;

        r = snapshot_plan(c, error);
        if (r >= 0 && !d->destination->copy)
                r = snapshot_adopt_tables(c, error);
        /* The snapshot waits for open transactions, and the destination may be in the source's cluster. */
        if (r >= 0 && d->checkpoints.dirty)
                r = sender_commit(d, d->record.position, error);
        if (r < 0 || c->n_tables == 0)
                return r < 0 ? r : 1;

        r = take_snapshot(c, error);
        if (r >= 0 && c->follows_stream) {
                snapshot_wait_begin(d, TAKE_PTR(c->source), c->snapshot.position);
                return 1;
        }
        if (r >= 0 && d->applier.sink->ops->at_least_once)
                r = note_copy_begun(c, error);
        if (r < 0)
                return r;

        bool repairs = c->n_to_repair == c->n_tables;
        if (d->record.copy_tables_done == 0 && !d->applier.isolating_errors && d->n_gave_way == 0) {
                log_message(repairs ? MSG_REPAIR_STARTED : MSG_COPY_STARTED, "%s %zu table%s of %s %s %s.",
                            repairs ? "Repairing" : "Copying", c->n_tables, plural(c->n_tables), d->server->name,
                            repairs ? "at" : "to", d->destination->name);
                trace_event(repairs ? "repair" : "copy", "%zu table%s", c->n_tables, plural(c->n_tables));
        }

        r = copy_tables(c, until_usec, error);
        if (r > 0 && repairs)
                log_message(MSG_REPAIRED, "The repair of %" PRIu64 " table%s of %s at %s is complete.",
                            d->record.copy_tables, plural(d->record.copy_tables), d->server->name,
                            d->destination->name);
        else if (r > 0)
                log_message(MSG_COPY_FINISHED, "Copied %" PRIu64 " table%s of %s to %s, having read %" PRIu64 " row%s.",
                            d->record.copy_tables, plural(d->record.copy_tables), d->server->name, d->destination->name,
                            d->record.copy_rows_done, plural(d->record.copy_rows_done));
        return r;
}

static int attempt(Sender *d, uint64_t until_usec, bool *ret_replay, Error *error) {
        _cleanup_(copy_done) Copy c = {.d = d};
        int r;

        /* If the stream has not got to the snapshot yet, something has changed, and the tables are chosen anew. */
        if (d->copy_wait.state == SNAPSHOT_WAIT_STREAMING)
                snapshot_wait_done(&d->copy_wait);

        d->applier.isolating_errors = d->copy_isolates;
        r = run(&c, d->copy_isolates ? 0 : until_usec, error);
        if (d->copy_wait.state != SNAPSHOT_WAIT_STREAMING)
                snapshot_wait_done(&d->copy_wait);

        if (c.given_up) {
                reconcile_give_up(d, c.given_up, error);
                r = 0;
        }
        if (r > 0 && c.plan_again)
                r = 0;
        *ret_replay = r < 0 && c.source && !d->applier.isolating_errors && error_is_refusal(error);
        return r;
}

/* Gives up a snapshot in which a table is not as prepared. Tries again now and then: the change may be taken back. */
static int await_prep(Sender *d, uint64_t until_usec, Error *error) {
        uint64_t deadline = now_usec() + 10 * USEC_PER_SEC;
        int r = 0;

        /* Under "follow" the extractor is expected to do that in a moment, which is worth no mention. */
        if (!d->config->follow_schema || d->prep_is_late)
                server_status_write_error(d->status, d->index, error);
        notify_status("copying: waiting for the prep file to follow a change of %s", error->table);

        while (r >= 0 && now_usec() < MIN(deadline, until_usec) && !prep_is_outdated(d->config, d->prep) &&
               !wait_reload_is_pending())
                r = wait_until(now_usec() + 50 * USEC_PER_MSEC);
        d->prep_is_late = !prep_is_outdated(d->config, d->prep);
        sender_clear_error(d);
        return r;
}

static int give_way(Sender *d, uint64_t until_usec, Error *error) {
        _cleanup_free_ char *table = xstrdup(error->table ? error->table : "a table");
        uint64_t pause_usec = (200 * USEC_PER_MSEC) << MIN(d->n_gave_way, 16U);

        trace_event("copy", "gave way to a change of %s at the source", table);
        sender_rollback(d);

        if (++d->n_gave_way == GIVE_WAY_QUIETLY) {
                error_fill(error, -EAGAIN, MSG_COPY_GIVES_WAY, "The copy of %s of %s to %s keeps beginning anew.",
                           table, d->server->name, d->destination->name);
                error_hint(error, "Hold off DDL, TRUNCATE and exclusive locks on that table until it is copied.");
                log_error(error);
                server_status_write_error(d->status, d->index, error);
        }
        error_done(error);
        return wait_until(MIN(now_usec() + MIN(pause_usec, d->config->retry_interval_usec), until_usec));
}

int snapshot_copy(Sender *d, uint64_t until_usec, Error *error) {
        bool replay;
        int r;

        bindings_clear(d);
        error_done(error);
        r = attempt(d, until_usec, &replay, error);

        /* To find out which rows it is. */
        if (replay) {
                trace_event("replay", "row by row, after: %s", error->message);
                error_done(error);
                sender_rollback(d);
                d->copy_isolates = true;
                r = attempt(d, until_usec, &replay, error);
        }
        if (r < 0 && d->copy_isolates && d->applier.isolator.finding.copied)
                skip_offer(d, &d->applier.isolator.finding, error);
        else if (r < 0 && d->copy_isolates && error->code == MSG_DESTINATION_REJECTED && !error->hint)
                error_hint(error, "No one row is to blame. Mend the destination, then run: hdectl start %s:%s",
                           d->server->name, d->destination->name);
        d->copy_isolates = d->copy_isolates && (r == -ERESTART || d->copy_wait.state == SNAPSHOT_WAIT_STREAMING);

        /* The extractor, or the operator, will bring the prep file up to date. */
        if (r == -EPROTO && error->code == MSG_DEFINITION_CHANGED && !d->options.drain) {
                sender_rollback(d);
                return await_prep(d, until_usec, error);
        }
        return r == -EAGAIN ? give_way(d, until_usec, error) : r;
}
