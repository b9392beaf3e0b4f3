/* Copies the tables that a destination has no position for, from one snapshot. That serves the first start, a new
 * destination, a new table and a resync alike. A repair is a copy that writes only what differs; see reconcile.c. */

#include "send/copy/snapshot.h"

#include "base/wait.h"
#include "log/log.h"
#include "log/trace.h"
#include "schema/diff.h"
#include "schema/table_selection.h"
#include "send/copy/internal.h"
#include "send/copy/reconcile.h"
#include "send/copy/snapshot_wait.h"
#include "send/session/skip.h"
#include "send/session/transaction.h"
#include "server/source_snapshot.h"

/* Small tables share a transaction at the destination. */
#define SMALL_TABLE_ROWS 1000
#define COMMIT_INTERVAL_USEC (250 * USEC_PER_MSEC)
/* A warning is logged when a copy has restarted this many times in a row. */
#define GIVE_WAY_QUIETLY 3

static void copy_done(Copy *c) {
        compactor_done(&c->session->applier.compactor);
        FOREACH_ARRAY(t, c->tables, c->n_tables)
                table_writer_done(&c->session->applier, &t->writer);
        free(c->tables);
        source_free(c->source);
        config_free(c->edited);
}

/* Whether the destination follows no table, and so needs nothing from before the snapshot. */
static bool streams_no_table(const Session *s) {
        size_t i = 0;

        for (const TableCheckpoint *entry; (entry = checkpoints_next(&s->checkpoints, &i));)
                if (table_state_gets_changes(entry->state) || entry->state == TABLE_TO_CHECK)
                        return false;
        return true;
}

static int open_snapshot(Copy *c, Error *error) {
        Session *s = c->session;
        int r;

        if (c->copier->wait.source) {
                c->source = TAKE_PTR(c->copier->wait.source);
                c->snapshot.position = c->copier->wait.snapshot;
                c->follows_stream = false;
                return 0;
        }

        r = source_open(s->server, &c->source, error);
        if (r >= 0)
                r = session_publish(s, UNSYNCED, error);
        if (r >= 0)
                r = source_snapshot_take_for(&s->record, c->source, s->status, s->ring.position, &c->snapshot.position,
                                             error);
        return r < 0 ? r : session_publish(s, DURABLE, error);
}

static int take_snapshot(Copy *c, Error *error) {
        _cleanup_(catalogue_done) Catalogue catalogue = {};
        DestinationRecord *record = &c->session->record;
        Session *s = c->session;
        int r;

        /* A copy that resumes keeps its counts. */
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
                r = table_selection_describe(NULL, c->source, s->tables, &catalogue, error);
        if (r < 0)
                return r;

        record->copy_rows = record->copy_rows_done;
        FOREACH_ARRAY(t, c->tables, c->n_tables) {
                const SourceTable *now = catalogue_find(&catalogue, t->prepared->table->id);

                if (schema_diff_compare(c->source, t->prepared, now, error) >= VERDICT_CHANGED)
                        return -EPROTO;
                /* Wait until the extractor knows every partition. If an unknown one were dropped, nobody would
                 * notice, and its rows would stay at the destination. */
                if (c->source->ops->compare_fingerprints(t->prepared->fingerprint, now->fingerprint).has_new_partitions)
                        return definition_changed(s->server->name, now->table,
                                                  "it has a partition that the extractor has not seen", error);
                record->copy_rows += now->n_rows;
                t->n_estimated = now->n_rows;
        }

        c->snapshot.commit_usec = wall_usec();
        c->shown_usec = now_usec();
        if (streams_no_table(s)) {
                record->position = MAX(record->position, c->snapshot.position);
                s->reader_positioned = false;
        }
        return session_publish(s, UNSYNCED, error);
}

/* For a sink that cannot roll back. The rows of an interrupted copy stay there, and the source may delete some, so
 * record that the next copy must replace them. */
static int note_copy_begun(Copy *c, Error *error) {
        Session *s = c->session;

        FOREACH_ARRAY(t, c->tables, c->n_tables)
                if (!t->replace && !t->only_parked) {
                        TableCheckpoint *entry = checkpoints_change(&s->checkpoints, t->prepared->table->id);

                        entry->state = TABLE_TO_COPY;
                        entry->table = table_copy(t->writer.mapping->table);
                }
        return s->checkpoints.dirty ? session_commit(s, error) : 0;
}

static int commit_tables(Copy *c, Error *error) {
        Session *s = c->session;
        int r;

        /* The rules are checked last, after any wait for the destination. */
        r = s->applier.sink->ops->flush(s->applier.sink, error);
        if (r >= 0)
                r = snapshot_check_allowed(c);
        if (r >= 0)
                r = session_commit(s, error);

        c->n_committed += c->n_uncommitted;
        c->n_uncommitted = 0;
        return r;
}

/* Returns 1 if all tables are copied, and 0 if the time ran out first. */
static int copy_tables(Copy *c, uint64_t until_usec, Error *error) {
        Session *s = c->session;
        uint64_t committed_usec = now_usec(), n_tables = s->record.copy_tables_done, n_rows = s->record.copy_rows_done;
        int r = 0;

        for (size_t i = 0; i < c->n_tables; i++) {
                r = snapshot_copy_table(c, &c->tables[i], error);
                if (r >= 0 && i + 1 < c->n_tables && c->tables[i + 1].n_estimated <= SMALL_TABLE_ROWS &&
                    !skip_is_open(s) && now_usec() < committed_usec + COMMIT_INTERVAL_USEC)
                        continue;
                if (r >= 0)
                        r = commit_tables(c, error);
                if (r < 0) {
                        s->record.copy_tables_done = n_tables;
                        s->record.copy_rows_done = n_rows;
                        return r;
                }

                if (c->copier->n_gave_way >= GIVE_WAY_QUIETLY)
                        session_clear_error(s);
                c->copier->n_gave_way = 0;
                committed_usec = now_usec();
                n_tables = s->record.copy_tables_done;
                n_rows = s->record.copy_rows_done;
                r = session_publish(s, UNSYNCED, error);
                if (r < 0 || (i + 1 < c->n_tables && committed_usec >= until_usec))
                        return r;
        }
        return 1;
}

static int plan_and_copy(Copy *c, uint64_t until_usec, Error *error) {
        Session *s = c->session;
        int r;

        r = loop_guard_begin_copy(&s->applier, error);
        if (r >= 0)
                r = snapshot_plan(c, error);
        if (r >= 0 && !s->destination->copy)
                r = snapshot_adopt_tables(c, error);
        /* Commit before taking the snapshot. The snapshot waits for open transactions, and the destination may be in
         * the source's cluster. */
        if (r >= 0 && s->checkpoints.dirty)
                r = session_commit(s, error);
        if (r < 0 || c->n_tables == 0)
                return r < 0 ? r : 1;

        r = take_snapshot(c, error);
        if (r >= 0 && c->follows_stream) {
                snapshot_wait_begin(c->copier, TAKE_PTR(c->source), c->snapshot.position);
                return 1;
        }
        if (r >= 0 && sink_has(s->applier.sink, SINK_AT_LEAST_ONCE))
                r = note_copy_begun(c, error);
        if (r < 0)
                return r;

        bool repairs = c->n_to_repair == c->n_tables;
        if (s->record.copy_tables_done == 0 && !s->applier.isolating_errors && c->copier->n_gave_way == 0) {
                log_message(repairs ? MSG_REPAIR_STARTED : MSG_COPY_STARTED, "%s %zu table%s of %s %s %s.",
                            repairs ? "Repairing" : "Copying", c->n_tables, plural(c->n_tables), s->server->name,
                            repairs ? "at" : "to", s->destination->name);
                trace_event(repairs ? "repair" : "copy", "%zu table%s", c->n_tables, plural(c->n_tables));
        }

        r = copy_tables(c, until_usec, error);
        if (r > 0 && repairs)
                log_message(MSG_REPAIRED, "The repair of %" PRIu64 " table%s of %s at %s is complete.",
                            s->record.copy_tables, plural(s->record.copy_tables), s->server->name,
                            s->destination->name);
        else if (r > 0)
                log_message(MSG_COPY_FINISHED, "Copied %" PRIu64 " table%s of %s to %s, having read %" PRIu64 " row%s.",
                            s->record.copy_tables, plural(s->record.copy_tables), s->server->name, s->destination->name,
                            s->record.copy_rows_done, plural(s->record.copy_rows_done));
        return r;
}

static int attempt_copy(Copier *copier, uint64_t until_usec, bool *ret_replay, Error *error) {
        Session *s = copier->session;
        _cleanup_(copy_done) Copy c = {copier, s};
        int r;

        /* If the stream has not got to the snapshot yet, something has changed, and the tables are chosen anew. */
        if (copier->wait.state == SNAPSHOT_WAIT_STREAMING)
                snapshot_wait_done(&copier->wait);
        snapshot_wait_drop_if_void(copier);

        s->applier.isolating_errors = copier->isolating;
        r = plan_and_copy(&c, copier->isolating ? 0 : until_usec, error);
        if (copier->wait.state != SNAPSHOT_WAIT_STREAMING)
                snapshot_wait_done(&copier->wait);

        if (c.given_up) {
                reconcile_give_up(s, c.given_up, error);
                copier->given_up = c.given_up->table->id;
                r = 0;
        }
        if (r > 0 && c.plan_again)
                r = 0;
        *ret_replay = r < 0 && c.source && !s->applier.isolating_errors && error_is_refusal(error);
        return r;
}

/* Called when a table in the snapshot differs from its prepared definition. Waits for a new prep file, but only for
 * a while, because the schema change may be undone instead. */
static int await_prep(Copier *copier, uint64_t until_usec, Error *error) {
        Session *s = copier->session;
        uint64_t deadline = now_usec() + 10 * USEC_PER_SEC;
        int r = 0;

        /* Under "follow" the extractor should write a new prep file in a moment, so show the error only if it is
         * late. */
        if (!s->config->follow_schema || copier->prep_is_late)
                server_status_write_error(s->status, s->index, error);
        notify_status("copying: waiting for the prep file to follow a change of %s", error->table);

        while (r >= 0 && now_usec() < MIN(deadline, until_usec) && !prep_is_outdated(s->config, s->prep) &&
               !wait_reload_is_pending())
                r = wait_until(now_usec() + 50 * USEC_PER_MSEC);
        copier->prep_is_late = !prep_is_outdated(s->config, s->prep);
        session_clear_error(s);
        return r;
}

static int restart_after_ddl(Copier *copier, uint64_t until_usec, Error *error) {
        Session *s = copier->session;
        _cleanup_free_ char *table = xstrdup(error->table ? error->table : "a table");
        uint64_t pause_usec = (200 * USEC_PER_MSEC) << MIN(copier->n_gave_way, 16U);

        trace_event("copy", "restarted after a change of %s at the source", table);
        session_rollback(s);

        if (++copier->n_gave_way == GIVE_WAY_QUIETLY) {
                error_fill(error, -EAGAIN, MSG_COPY_GIVES_WAY, "The copy of %s of %s to %s keeps restarting.", table,
                           s->server->name, s->destination->name);
                error_hint(error, "Hold off DDL, TRUNCATE and exclusive locks on that table until it is copied.");
                log_error(error);
                server_status_write_error(s->status, s->index, error);
        }
        error_done(error);
        return wait_until(MIN(now_usec() + MIN(pause_usec, s->config->retry_interval_usec), until_usec));
}

int snapshot_copy(Copier *copier, uint64_t until_usec, Error *error) {
        Session *s = copier->session;
        bool replay;
        int r;

        session_clear_bindings(s);
        error_done(error);
        r = attempt_copy(copier, until_usec, &replay, error);

        /* A row was refused. Copy again with errors isolated, to find out which. */
        if (replay) {
                trace_event("replay", "row by row, after: %s", error->message);
                error_done(error);
                session_rollback(s);
                copier->isolating = true;
                r = attempt_copy(copier, until_usec, &replay, error);
        }
        if (r < 0 && copier->isolating && s->applier.isolator.result.copied)
                skip_offer(s, &s->applier.isolator.result, error);
        else if (r < 0 && copier->isolating && error->code == MSG_DESTINATION_REJECTED && !error->hint)
                error_hint(error,
                           "No single row causes this. Fix the cause at the destination, then run: hdectl start %s:%s",
                           s->server->name, s->destination->name);
        copier->isolating = copier->isolating && (r == -ERESTART || copier->wait.state == SNAPSHOT_WAIT_STREAMING);

        /* The extractor, or the operator, will bring the prep file up to date. */
        if (r == -EPROTO && error->code == MSG_DEFINITION_CHANGED && !s->drain) {
                session_rollback(s);
                return await_prep(copier, until_usec, error);
        }
        return r == -EAGAIN ? restart_after_ddl(copier, until_usec, error) : r;
}
