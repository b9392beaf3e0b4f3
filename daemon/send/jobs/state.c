#include "send/jobs/state.h"

#include "base/wait.h"

size_t background_count_tasks(const Background *b) {
        size_t n;

        (void) copy_jobs_tasks(b->jobs, &n);
        return n;
}

CopyTask *background_task_at(const Background *b, size_t i) {
        size_t n;

        return copy_jobs_tasks(b->jobs, &n)[i];
}

TableCheckpoint *background_find_checkpoint(const Session *s, const CopyTask *task) {
        TableCheckpoint *entry = checkpoints_find(&s->checkpoints, task->source->id);

        return ranged_table_prepared(s, entry) && entry->copied == task->begun &&
                               entry->ranges->n_ranges == task->n_ranges
                       ? entry
                       : NULL;
}

void background_withdraw_ranges(Background *b, uint64_t table_id) {
        FOREACH_TASK(task, b)
                if (task->kind == COPY_TASK_RANGE && (table_id == 0 || task->source->id == table_id))
                        (void) copy_jobs_withdraw(b->jobs, task);
}

int background_pause_after_failure(Background *b, int r, uint64_t lost_usec, Error *error) {
        Session *s = b->copier->session;

        if (s->drain || !backoff_may_help(r, error))
                return r;

        backoff_note(&b->outage, error, s->config->retry_interval_usec);
        backoff_note_lost_work(&b->outage, error, lost_usec, s->config->retry_interval_usec);
        server_status_write_error(s->status, s->index, error);
        b->copier->shows_obstacle = true;
        error_done(error);

        background_withdraw_ranges(b, 0);
        b->next_due_usec = b->outage.retry_usec;
        return 0;
}
