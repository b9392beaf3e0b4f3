#include "send/jobs/results.h"

#include "base/wait.h"
#include "log/trace.h"
#include "send/copy/progress.h"
#include "send/session/transaction.h"
#include "send/stream/landing.h"
#include "send/stream/recovery.h"

/* Landings take at most one part in this many of the sender's time. */
#define LANDING_SHARE 4

static void note_success(Background *b) {
        const Session *s = b->copier->session;

        (void) backoff_end(&b->outage, s->server->name, s->destination->name);
        copy_progress_note_commit(b->copier);
}

/* Enters the failure of TASK in the checkpoint. Fails if the sender has to stop or to connect again. */
static int handle_failure(Background *b, CopyTask *task, TableCheckpoint *entry, Error *error) {
        Session *s = b->copier->session;
        CopyRange *range = entry && task->kind == COPY_TASK_RANGE ? &entry->ranges->ranges[task->index] : NULL;

        if (task->result == -ECANCELED)
                return wait_check();

        if (task->result == -EAGAIN) {
                /* A snapshot that has been replaced may be gone before a job has joined it. */
                if (task->snapshot.transaction.position != b->snapshot.shared.transaction.position)
                        return 0;
                background_withdraw_ranges(b, 0);
                taken_snapshot_done(&b->snapshot);
                b->next_due_usec = now_usec() + copy_progress_note_restart(b->copier, task->source->label);
                return 0;
        }

        /* Statistics are not worth a stop. The destination also gathers them by itself. */
        if (task->kind == COPY_TASK_ANALYZE)
                return 0;

        /* The table is being copied in another way by now, perhaps because another job has failed in the same way. */
        if (!entry && (!task->has_sent_commit || error_is_refusal(&task->error)))
                return 0;

        if (range && (error_is_refusal(&task->error) || task->error.code == MSG_COMPARE_SPILL)) {
                trace_event("copy", "a job has failed on %s: %s", task->source->label, task->error.message);
                entry = checkpoints_change(&s->checkpoints, entry->id);
                if (copy_ranges_may_collide(entry->ranges))
                        copy_ranges_merge(entry->ranges);
                else
                        range->in_foreground = true;
                s->snapshot_done = false;
                return 0;
        }

        /* Only a new claim settles whether a commit has taken effect. */
        error_move(error, &task->error);
        return task->has_sent_commit ? task->result
                                     : background_pause_after_failure(b, task->result, task->duration_usec, error);
}

/* Returns a task that has ended, other than a range that is ready to land, or NULL. */
static CopyTask *find_task_to_collect(const Background *b) {
        FOREACH_TASK(task, b)
                if (task->state == COPY_TASK_ENDED && (task->kind != COPY_TASK_RANGE || task->result < 0 ||
                                                       !background_find_checkpoint(b->copier->session, task)))
                        return task;
        return NULL;
}

int results_collect(Background *b, Error *error) {
        Session *s = b->copier->session;

        for (CopyTask *task; (task = find_task_to_collect(b));) {
                TableCheckpoint *entry = background_find_checkpoint(s, task);
                int r = 0;

                if (task->result < 0)
                        r = handle_failure(b, task, entry, error);
                else if (task->kind == COPY_TASK_KEY && entry) {
                        entry = checkpoints_change(&s->checkpoints, entry->id);
                        table_free(entry->table);
                        entry->table = table_copy(task->mapping->table);
                        entry->ranges->lacks_key = false;
                        note_success(b);
                        FOREACH_ARRAY(range, entry->ranges->ranges, entry->ranges->n_ranges)
                                s->snapshot_done = s->snapshot_done && !range->in_foreground;
                }
                (void) copy_jobs_remove(b->jobs, task);
                if (r < 0)
                        return r;
        }
        return s->checkpoints.dirty ? session_commit(s, error) : 0;
}

/* The changes that were left out do not fit the rows. Has the ranges in LANDED copied again in a more careful way. */
static int give_up_landing(Background *b, CopyTask *const *landed, size_t n, Error *error) {
        Session *s = b->copier->session;

        trace_event("copy", "ranges could not catch up: %s", error->message ? error->message : "a conflict");
        error_done(error);
        FOREACH_ARRAY(task, landed, n) {
                TableCheckpoint *entry = background_find_checkpoint(s, *task);

                if (entry && copy_ranges_may_collide(entry->ranges))
                        copy_ranges_merge(checkpoints_change(&s->checkpoints, entry->id)->ranges);
                else if (entry) {
                        CopyRange *range =
                                &checkpoints_change(&s->checkpoints, entry->id)->ranges->ranges[(*task)->index];

                        range->is_empty = false;
                        range->in_foreground = true;
                }
                (void) copy_jobs_remove(b->jobs, *task);
        }
        s->snapshot_done = false;
        return session_commit(s, error);
}

int results_land(Background *b, Error *error) {
        Session *s = b->copier->session;
        _cleanup_free_ CopyTask **landed = NULL;
        const SharedSnapshot *oldest = NULL;
        uint64_t begun_usec = now_usec(), n_rows = 0;
        size_t n = 0;
        int r;

        FOREACH_TASK(task, b) {
                TableCheckpoint *entry = background_find_checkpoint(s, task);

                if (task->kind != COPY_TASK_RANGE || task->state != COPY_TASK_ENDED || task->result < 0 || !entry)
                        continue;

                CopyRanges *ranges = checkpoints_change(&s->checkpoints, entry->id)->ranges;
                copy_ranges_finish(ranges, &ranges->ranges[task->index], task->snapshot.transaction.position,
                                   task->n_rows, task->n_differences);
                ranges->ranges[task->index].is_landing = true;
                if (!oldest || task->snapshot.transaction.position < oldest->transaction.position)
                        oldest = &task->snapshot;
                *ARRAY_ADD(landed, n) = task;
                n_rows += task->n_rows;
        }
        if (!oldest)
                return 0;

        s->applier.isolating_errors = false;
        r = landing_write_changes(s, oldest->transaction.position, oldest->address, error);
        if (r >= 0)
                r = session_commit(s, error);
        b->landing_due_usec = now_usec() + (LANDING_SHARE - 1) * (now_usec() - begun_usec);
        if (r == -ERESTART)
                (void) wait_until(now_usec() + SNAPSHOT_PAUSE_USEC);
        if (r < 0 && !recovery_may_help(r, error))
                return r;
        if (r < 0) {
                session_rollback(s);
                return give_up_landing(b, landed, n, error);
        }

        FOREACH_ARRAY(task, landed, n) {
                background_find_checkpoint(s, *task)->ranges->ranges[(*task)->index].is_landing = false;
                (void) copy_jobs_remove(b->jobs, *task);
        }
        s->record.copy_rows_done += n_rows;
        note_success(b);
        return 0;
}
