/* A range goes through these steps:
 *
 *   pending   Its checkpoint has no snapshot, and the stream leaves out its changes.
 *   queued    A snapshot has been taken, and the range waits for a job. If that takes long, the next snapshot replaces
 *             this one, so that no snapshot is held for a whole copy.
 *   running   A job loads or repairs the range, and commits its rows. The ring keeps all changes since the snapshot.
 *   ended     The rows are at the destination, as of the snapshot.
 *   landed    The sender has written the changes that the stream left out since the snapshot, and has stored the
 *             snapshot in the checkpoint, both in one transaction. The stream now delivers the range's changes.
 *
 * Only the first and the last are stored. After an interruption, a range that had not landed is compared with a new
 * snapshot, which corrects whatever its job had committed.
 *
 * A new table is loaded without its key, which a job builds after the last range. A change for a landed range cannot be
 * applied without the key. Such a change makes its range pending again, and the key is then built first. */

#include "send/background.h"

#include "base/wait.h"
#include "send/copy/progress.h"
#include "send/copy/ranged_table.h"
#include "send/jobs/results.h"
#include "send/jobs/schedule.h"
#include "send/session/transaction.h"

static void show_progress(Background *b, uint64_t n_rows) {
        DestinationRecord *record = &b->copier->session->record;

        record->copy_rows_done = LESS_BY(record->copy_rows_done, b->n_rows_shown) + n_rows;
        b->n_rows_shown = n_rows;
}

void background_done(Background *b) {
        Session *s = b->copier->session;

        b->next = next_snapshot_free(b->next);
        b->jobs = copy_jobs_free(b->jobs);
        taken_snapshot_done(&b->snapshot);
        show_progress(b, 0);
        b->next_due_usec = b->n_useless = 0;
        s->record.copy_floor = 0;
        s->jobs_are_running = b->has_work = false;
}

static bool has_stale_task(const Background *b) {
        const Session *s = b->copier->session;

        FOREACH_TASK(task, b) {
                const TableCheckpoint *entry = checkpoints_find(&s->checkpoints, task->source->id);

                if (task->kind == COPY_TASK_ANALYZE ? !entry || entry->copied < task->begun
                                                    : !background_find_checkpoint(s, task))
                        return true;
        }
        return false;
}

int background_check(Background *b, Error *error) {
        Session *s = b->copier->session;
        int r;

        if (b->jobs && b->connection != s->n_connections)
                background_done(b);

        s->uses_jobs = !s->pooled && sink_has(s->applier.sink, SINK_PARALLEL) && now_usec() >= b->refused_until_usec;
        if (!s->jobs_must_stop && (s->uses_jobs ? !has_stale_task(b) : !b->jobs && !b->next))
                return 0;

        b->next = next_snapshot_free(b->next);
        b->next_due_usec = now_usec() + SNAPSHOT_PAUSE_USEC;
        if (b->jobs)
                copy_jobs_stop(b->jobs);
        FOREACH_TASK(task, b)
                (void) copy_jobs_withdraw(b->jobs, task);
        taken_snapshot_done(&b->snapshot);

        r = results_collect(b, error);
        if (r >= 0)
                r = results_land(b, error);
        if (r >= 0)
                s->jobs_must_stop = s->jobs_are_running = false;
        return r;
}

/* Holds the ring for the ranges that have yet to land, and counts their rows. */
static void update_record(Background *b) {
        DestinationRecord *record = &b->copier->session->record;
        Position floor = b->next ? b->next_floor[0] : UINT64_MAX;
        uint64_t n_rows = 0, now = now_usec();

        FOREACH_TASK(task, b)
                if (task->kind == COPY_TASK_RANGE) {
                        floor = MIN(floor, task->snapshot.transaction.position);
                        n_rows += task->n_rows;
                }
        record->copy_floor = floor == UINT64_MAX ? 0 : floor;
        show_progress(b, n_rows);

        if (b->jobs && record->copy_tables_done < record->copy_tables) {
                record->copy_elapsed_usec += now - b->shown_usec;
                copy_progress_show(b->copier->session);
        }
        b->shown_usec = now;
}

static int analyze_table(void *userdata, const TableCheckpoint *entry, Error *error) {
        Background *b = userdata;
        Session *s = b->copier->session;
        Sink *sink = s->applier.sink;

        if (entry->ranges->had_rows || !sink_has(sink, SINK_TABLES))
                return 0;
        if (s->uses_jobs)
                return schedule_table_task(b, COPY_TASK_ANALYZE, entry, error);

        session_clear_bindings(s);
        return sink->ops->ddl->alter(sink, &(Alteration){ALTER_ANALYZE, &(SinkTableSpec){entry->table}}, error);
}

/* Once all tasks have ended, waiting would gather no more ranges for the landing. */
static bool landing_is_due(const Background *b) {
        FOREACH_TASK(task, b)
                if (task->state != COPY_TASK_ENDED)
                        return now_usec() >= b->landing_due_usec;
        return true;
}

int background_step(Background *b, Error *error) {
        Session *s = b->copier->session;
        bool used_jobs = s->uses_jobs;
        int r;

        if (b->copier->n_ranged == 0 && !b->jobs && !b->next)
                return 0;

        error_done(error);
        b->has_work = false;
        r = background_check(b, error);
        if (s->uses_jobs != used_jobs)
                s->snapshot_done = false;
        if (r >= 0)
                r = results_collect(b, error);
        if (r >= 0 && landing_is_due(b))
                r = results_land(b, error);
        if (r >= 0)
                update_record(b);
        if (r >= 0 && s->snapshot_done)
                r = ranged_tables_finish(b->copier, analyze_table, b, error);
        if (r >= 0 && s->snapshot_done && s->uses_jobs)
                r = schedule_tasks(b, error);
        if (r < 0)
                return r;

        update_record(b);
        b->has_work = b->has_work || background_count_tasks(b) > 0;
        s->jobs_are_running = background_count_tasks(b) > 0 || b->next;
        if (!b->has_work && s->snapshot_done)
                background_done(b);
        return 0;
}

int background_start(Background *b, Error *error) {
        _cleanup_(taken_snapshot_done) TakenSnapshot taken = TAKE_STRUCT(b->copier->for_jobs);
        int r;

        if (!taken.source || now_usec() < b->outage.retry_usec || taken_snapshot_share(&taken, NULL) < 0)
                return 0;

        b->next_epoch = b->copier->session->epoch;
        r = schedule_from_snapshot(b, &taken, error);
        return r < 0 ? r : background_step(b, error);
}
