/* Copies the tables that a destination has no position for, from one snapshot. That serves the first start, a new
 * destination, a new table, a resync and a repair alike. Where the destination has rows already, only the differences
 * are written; see reconcile.c.
 *
 * A small table is copied here in one transaction. A large one is cut into ranges, which jobs copy in the background
 * (send/background.c). Without jobs, as for a file or in a pool of senders, the ranges are copied here too, and the
 * stream gets a turn between them. */

#include "send/copy/snapshot.h"

#include "base/wait.h"
#include "log/log.h"
#include "log/trace.h"
#include "schema/diff.h"
#include "schema/table_selection.h"
#include "send/copy/internal.h"
#include "send/copy/progress.h"
#include "send/copy/reconcile.h"
#include "send/copy/snapshot_wait.h"
#include "send/session/inheritance_sync.h"
#include "send/session/schema_sync.h"
#include "send/session/skip.h"
#include "send/session/transaction.h"

/* Small tables share a transaction at the destination. */
#define SMALL_TABLE_ROWS 1000
#define COMMIT_INTERVAL_USEC (250 * USEC_PER_MSEC)
/* The stream gets a turn after this long if it has changes waiting, but never sooner than this many times as long as
 * the plan took, which has to be made again. */
#define TURN_USEC (2 * USEC_PER_SEC)
#define TURN_PLAN_FACTOR 3
/* A snapshot keeps VACUUM from removing rows, so it is replaced after this long. */
#define SNAPSHOT_RENEW_USEC (10 * USEC_PER_SEC)

static void copy_done(Copy *c) {
        compactor_done(&c->session->applier.compactor);
        FOREACH_ARRAY(t, c->tables, c->n_tables)
                table_writer_done(&c->session->applier, &t->writer);
        free(c->tables);
        source_free(c->source);
        catalogue_done(&c->catalogue);
        config_free(c->edited);
}

/* Whether the destination follows no table, and so needs nothing from before the snapshot. */
static bool streams_no_table(const Session *s) {
        size_t i = 0;

        for (const TableCheckpoint *entry; (entry = checkpoints_next(&s->checkpoints, &i));)
                if (table_checkpoint_gets_all_changes(entry) || entry->state == TABLE_TO_CHECK ||
                    (entry->state == TABLE_COPYING &&
                     copy_ranges_count_pending(entry->ranges) < entry->ranges->n_ranges))
                        return false;
        return !s->jobs_are_running;
}

void snapshot_skip_earlier_changes(Session *s, Position snapshot) {
        if (!streams_no_table(s))
                return;
        s->record.position = MAX(s->record.position, snapshot);
        s->reader_positioned = false;
}

int snapshot_check_definition(const Session *s, const Source *source, const PrepTable *t, const Catalogue *catalogue,
                              Error *error) {
        const SourceTable *now = catalogue_find(catalogue, t->table->id);

        if (schema_diff_compare(source, t, now, error) >= VERDICT_CHANGED)
                return -EPROTO;

        /* Wait until the extractor knows every partition. If an unknown one were dropped, nobody would notice, and its
         * rows would stay at the destination. */
        if (source->ops->compare_fingerprints(t->fingerprint, now->fingerprint).has_new_partitions)
                return definition_changed(s->server->name, now->table,
                                          "it has a partition that the extractor has not seen", error);
        return 0;
}

/* Enters the planned tables in the record. */
static void count_tables(const Copy *c) {
        uint64_t n_rows = 0;
        size_t n = 0;

        FOREACH_ARRAY(t, c->tables, c->n_tables)
                if (!t->is_ranged) {
                        n++;
                        n_rows += t->n_estimated;
                }
        copy_progress_count(c->session, n, n_rows);
}

/* Returns 1 once C has its snapshot, and 0 if the stream is to go on until there is one. */
static int take_snapshot(Copy *c, Error *error) {
        SnapshotWait *wait = &c->copier->wait;
        Session *s = c->session;
        int r;

        notify_status("copying: waiting for a snapshot, which takes until the source's open transactions end");

        trace_stage(STAGE_SOURCE);
        r = session_publish(s, UNSYNCED, error);
        if (r >= 0)
                r = snapshot_wait_take(c->copier,
                                       !streams_no_table(s) && checkpoints_count(&s->checkpoints, TABLE_TO_CHECK) == 0,
                                       error);
        if (r <= 0)
                return r;

        c->source = TAKE_PTR(wait->source);
        c->snapshot.position = wait->snapshot;
        c->follows_stream = c->follows_stream && wait->state == SNAPSHOT_WAIT_TAKEN;
        r = table_selection_describe(NULL, c->source, s->tables, &c->catalogue, error);
        if (r < 0)
                return r;

        FOREACH_ARRAY(t, c->tables, c->n_tables) {
                r = snapshot_check_definition(s, c->source, t->prepared, &c->catalogue, error);
                if (r < 0)
                        return r;
                t->n_estimated = catalogue_find(&c->catalogue, t->prepared->table->id)->n_rows;
        }

        count_tables(c);
        c->snapshot.commit_usec = wall_usec();
        c->snapshot_usec = c->shown_usec = now_usec();
        snapshot_skip_earlier_changes(s, c->snapshot.position);
        r = session_publish(s, UNSYNCED, error);
        return r < 0 ? r : 1;
}

/* For a sink that cannot roll back. The rows of an interrupted copy stay there, and the source may delete some, so
 * record that the next copy must replace them. */
static int note_copy_begun(Copy *c, Error *error) {
        Session *s = c->session;

        FOREACH_ARRAY(t, c->tables, c->n_tables)
                if (!t->replace && !t->only_parked && !t->is_ranged) {
                        TableCheckpoint *entry = checkpoints_change(&s->checkpoints, t->prepared->table->id);

                        entry->state = TABLE_TO_COPY;
                        entry->table = table_copy(t->writer.mapping->table);
                }
        return s->checkpoints.dirty ? session_commit(s, error) : 0;
}

static int commit_tables(Copy *c, Error *error) {
        Session *s = c->session;
        int r;

        r = schema_sync_pass_names(s, error);
        if (r >= 0)
                r = inheritance_sync_all(s, error);
        /* The rules are checked last, after any wait for the destination. */
        if (r >= 0)
                r = s->applier.sink->ops->flush(s->applier.sink, error);
        if (r >= 0)
                r = snapshot_check_allowed(c);
        if (r >= 0)
                r = session_commit(s, error);
        return r;
}

/* Whether the stream may go on while the tables from the index FIRST on are not copied yet. */
static bool stream_may_go_on(const Copy *c, size_t first) {
        FOREACH_ARRAY(t, c->tables + first, c->n_tables - first)
                if (t->needs_stream && !t->is_ranged)
                        return false;
        return true;
}

static bool stream_needs_turn(const Copy *c) {
        uint64_t age_usec = now_usec() - c->snapshot_usec;
        const Session *s = c->session;
        ExtractorRecord ring;

        if (age_usec < MAX(TURN_USEC, TURN_PLAN_FACTOR * (c->snapshot_usec - c->planned_usec)))
                return false;
        return age_usec >= SNAPSHOT_RENEW_USEC || (server_status_read_extractor(s->status, &ring, NULL, NULL) >= 0 &&
                                                   ring.last_commit > s->record.position);
}

/* Whether the next table can share the transaction of the one that has just been copied. */
static bool shares_transaction(const Copy *c, uint64_t committed_usec) {
        const CopyTable *t = &c->tables[c->current];

        return !t->is_ranged && c->current + 1 < c->n_tables && !t[1].is_ranged &&
               t[1].n_estimated <= SMALL_TABLE_ROWS && !skip_is_open(c->session) &&
               now_usec() < committed_usec + COMMIT_INTERVAL_USEC;
}

/* A table gets no changes until its copy has begun, so the ranges of large tables come after all other tables. Nothing
 * may be uncommitted. */
static void put_ranges_last(Copy *c) {
        Applier *a = &c->session->applier;
        CopyTable *first = &c->tables[c->current], *next = first, *end = c->tables + c->n_tables;

        while (next < end && next->is_ranged)
                next++;
        if (next == first || next == end)
                return;

        compactor_done(&a->compactor);
        if (first->writer.merge.sink_table)
                a->sink->ops->close_table(a->sink, TAKE_PTR(first->writer.merge.sink_table));

        CopyTable moved = *next;
        memmove(first + 1, first, (size_t) (next - first) * sizeof *first);
        *first = moved;
}

/* Returns as snapshot_copy() does. */
static int copy_tables(Copy *c, uint64_t until_usec, Error *error) {
        Session *s = c->session;
        uint64_t committed_usec = now_usec(), n_tables = s->record.copy_tables_done, n_rows = s->record.copy_rows_done;

        for (;;) {
                put_ranges_last(c);

                int has_step = snapshot_copy_table(c, &c->tables[c->current], error), r;

                if (has_step == 0 && shares_transaction(c, committed_usec)) {
                        c->current++;
                        continue;
                }
                r = has_step < 0 ? has_step : commit_tables(c, error);
                if (r < 0) {
                        s->record.copy_tables_done = n_tables;
                        s->record.copy_rows_done = n_rows;
                        return r;
                }

                copy_progress_note_commit(c->copier);
                committed_usec = now_usec();
                n_tables = s->record.copy_tables_done;
                n_rows = s->record.copy_rows_done;
                c->first_uncommitted = c->current += has_step == 0;
                r = session_publish(s, UNSYNCED, error);
                if (r < 0 || c->current == c->n_tables)
                        return r < 0 ? r : 1;

                bool is_late = committed_usec >= until_usec;
                c->copier->has_more = (is_late || stream_needs_turn(c)) && stream_may_go_on(c, c->current);
                if (is_late || c->copier->has_more)
                        return c->copier->has_more;
        }
}

/* Spares the jobs the wait for a snapshot of their own. */
static void leave_snapshot_for_jobs(Copy *c) {
        const Session *s = c->session;
        bool has_ranges = false;

        FOREACH_ARRAY(t, c->tables, c->n_tables)
                has_ranges = has_ranges || t->is_ranged;
        if (!has_ranges || !s->uses_jobs || s->jobs_are_running || now_usec() >= c->snapshot_usec + TURN_USEC)
                return;

        c->copier->for_jobs = (TakenSnapshot){TAKE_PTR(c->source),
                                              {.transaction = c->snapshot, .address = s->record.address},
                                              TAKE_STRUCT(c->catalogue)};
}

static int plan_and_copy(Copy *c, uint64_t until_usec, Error *error) {
        Session *s = c->session;
        int r;

        c->planned_usec = now_usec();
        r = loop_guard_begin_copy(&s->applier, error);
        if (r >= 0)
                r = snapshot_plan(c, error);
        if (r >= 0 && !s->destination->copy)
                r = snapshot_adopt_tables(c, error);
        if (r >= 0)
                r = schema_sync_pass_names(s, error);
        if (r >= 0)
                r = inheritance_sync_all(s, error);
        /* Commit before taking the snapshot. The snapshot waits for open transactions, and the destination may be in
         * the source's cluster. */
        if (r >= 0 && s->checkpoints.dirty)
                r = session_commit(s, error);
        if (r >= 0)
                count_tables(c);
        if (r < 0 || c->n_tables == 0)
                return r < 0 ? r : 1;

        r = take_snapshot(c, error);
        if (r == 0)
                return 1;
        if (r >= 0 && c->follows_stream) {
                snapshot_wait_begin(c->copier, TAKE_PTR(c->source), c->snapshot.position);
                return 1;
        }
        if (r >= 0 && sink_has(s->applier.sink, SINK_AT_LEAST_ONCE))
                r = note_copy_begun(c, error);
        if (r < 0)
                return r;

        bool repairs = c->n_to_repair == c->n_tables;
        uint64_t n_done_before = s->record.copy_tables_done;
        if (n_done_before == 0 && checkpoints_count(&s->checkpoints, TABLE_COPYING) == 0 &&
            !s->applier.isolating_errors && c->copier->n_gave_way == 0 && c->copier->to_replace.n_used == 0) {
                log_message(repairs ? MSG_REPAIR_STARTED : MSG_COPY_STARTED, "%s %zu table%s of %s %s %s.",
                            repairs ? "Repairing" : "Copying", c->n_tables, plural(c->n_tables), s->server->name,
                            repairs ? "at" : "to", s->destination->name);
                trace_event(repairs ? "repair" : "copy", "%zu table%s", c->n_tables, plural(c->n_tables));
        }

        r = copy_tables(c, until_usec, error);
        if (r > 0 && s->record.copy_tables_done > n_done_before)
                copy_progress_report_end(s, repairs);
        if (r > 0 && !c->plan_again)
                leave_snapshot_for_jobs(c);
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
        copier->has_more = false;
        r = plan_and_copy(&c, copier->isolating ? 0 : until_usec, error);
        if (r <= 0 || c.n_tables == 0 || !snapshot_wait_is_pending(&copier->wait))
                snapshot_wait_done(&copier->wait);

        if (c.given_up) {
                reconcile_give_up(s, c.given_up, error);
                copier->given_up = c.given_up->table->id;
                r = 0;
        }
        if (c.tries_another_way) {
                trace_event("copy", "tried in another way, after: %s", error->message);
                error_done(error);
                session_rollback(s);
                r = 0;
        }
        if (r > 0 && c.plan_again)
                r = 0;
        if (r > 0 && !copier->has_more && copier->wait.state == SNAPSHOT_WAIT_NONE)
                map_done(&copier->to_replace);
        copier->n_ranged = checkpoints_count(&s->checkpoints, TABLE_COPYING);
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
        uint64_t pause_usec = copy_progress_note_restart(copier, error->table ? error->table : "a table");

        session_rollback(copier->session);
        error_done(error);
        return wait_until(MIN(now_usec() + pause_usec, until_usec));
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
        copier->isolating = copier->isolating && (r == -ERESTART || snapshot_wait_is_pending(&copier->wait));

        /* The extractor, or the operator, will bring the prep file up to date. */
        if (r == -EPROTO && error->code == MSG_DEFINITION_CHANGED && !s->drain) {
                session_rollback(s);
                return await_prep(copier, until_usec, error);
        }
        return r == -EAGAIN ? restart_after_ddl(copier, until_usec, error) : r;
}
