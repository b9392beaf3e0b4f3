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

#include "base/strv.h"
#include "base/wait.h"
#include "log/trace.h"
#include "send/copy/progress.h"
#include "send/copy/ranged_table.h"
#include "send/copy/snapshot.h"
#include "send/session/transaction.h"
#include "send/stream/landing.h"
#include "send/stream/recovery.h"

/* A snapshot is replaced at this age. */
#define SNAPSHOT_RENEW_USEC (10 * USEC_PER_SEC)
/* The pause before another snapshot, if the last one could not serve all ranges. It doubles with each snapshot in a row
 * that serves none, up to SNAPSHOT_RENEW_USEC. */
#define SNAPSHOT_PAUSE_USEC (200 * USEC_PER_MSEC)
#define FLOOR_INTERVAL_USEC (5 * USEC_PER_SEC)
#define QUEUE_MAX 256
/* Landings take at most one part in this many of the sender's time. */
#define LANDING_SHARE 4
#define REFUSED_USEC (60 * USEC_PER_SEC)

/* Goes through the tasks from the last to the first, so that the body may remove the present one. */
#define FOREACH_TASK(task, b)                                                     \
        for (size_t task##_left = count_tasks(b); task##_left > 0; task##_left--) \
                for (CopyTask *task = task_at(b, task##_left - 1); task; task = NULL)

static size_t count_tasks(const Background *b) {
        size_t n;

        (void) copy_jobs_tasks(b->jobs, &n);
        return n;
}

static CopyTask *task_at(const Background *b, size_t i) {
        size_t n;

        return copy_jobs_tasks(b->jobs, &n)[i];
}

/* Returns the checkpoint of TASK's table, or NULL if the copy that the task belongs to has been given up. */
static TableCheckpoint *find_checkpoint(const Session *s, const CopyTask *task) {
        TableCheckpoint *entry = checkpoints_find(&s->checkpoints, task->source->id);

        return ranged_table_prepared(s, entry) && entry->copied == task->begun &&
                               entry->ranges->n_ranges == task->n_ranges
                       ? entry
                       : NULL;
}

static void withdraw_ranges(Background *b, uint64_t table_id) {
        FOREACH_TASK(task, b)
        if (task->kind == COPY_TASK_RANGE && (table_id == 0 || task->source->id == table_id))
                (void) copy_jobs_withdraw(b->jobs, task);
}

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

/* Pauses the copy after the failure R, if waiting may help, and else returns R. */
static int pause_after_failure(Background *b, int r, uint64_t lost_usec, Error *error) {
        Session *s = b->copier->session;

        if (s->drain || !backoff_may_help(r, error))
                return r;

        backoff_note(&b->outage, error, s->config->retry_interval_usec);
        backoff_note_lost_work(&b->outage, error, lost_usec, s->config->retry_interval_usec);
        server_status_write_error(s->status, s->index, error);
        b->copier->shows_obstacle = true;
        error_done(error);

        withdraw_ranges(b, 0);
        b->next_due_usec = b->outage.retry_usec;
        return 0;
}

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
                withdraw_ranges(b, 0);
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
        return task->has_sent_commit ? task->result : pause_after_failure(b, task->result, task->duration_usec, error);
}

/* Returns a task that has ended, other than a range that is ready to land, or NULL. */
static CopyTask *find_task_to_collect(const Background *b) {
        FOREACH_TASK(task, b)
        if (task->state == COPY_TASK_ENDED &&
            (task->kind != COPY_TASK_RANGE || task->result < 0 || !find_checkpoint(b->copier->session, task)))
                return task;
        return NULL;
}

static int collect(Background *b, Error *error) {
        Session *s = b->copier->session;

        /* A new destination's checkpoints are dirty, but nothing may be committed there before it is inspected. */
        if (!find_task_to_collect(b))
                return 0;

        for (CopyTask *task; (task = find_task_to_collect(b));) {
                TableCheckpoint *entry = find_checkpoint(s, task);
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

static bool has_stale_task(const Background *b) {
        const Session *s = b->copier->session;

        FOREACH_TASK(task, b) {
                const TableCheckpoint *entry = checkpoints_find(&s->checkpoints, task->source->id);

                if (task->kind == COPY_TASK_ANALYZE ? !entry || entry->copied < task->begun : !find_checkpoint(s, task))
                        return true;
        }
        return false;
}

/* The changes that were left out do not fit the rows. Has the ranges in LANDED copied again in a more careful way. */
static int give_up_landing(Background *b, CopyTask *const *landed, size_t n, Error *error) {
        Session *s = b->copier->session;

        trace_event("copy", "ranges could not catch up: %s", error->message ? error->message : "a conflict");
        error_done(error);
        FOREACH_ARRAY(task, landed, n) {
                TableCheckpoint *entry = find_checkpoint(s, *task);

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

static int land(Background *b, Error *error) {
        Session *s = b->copier->session;
        _cleanup_free_ CopyTask **landed = NULL;
        const SharedSnapshot *oldest = NULL;
        uint64_t begun_usec = now_usec(), n_rows = 0;
        size_t n = 0;
        int r;

        FOREACH_TASK(task, b) {
                TableCheckpoint *entry = find_checkpoint(s, task);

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
                find_checkpoint(s, *task)->ranges->ranges[(*task)->index].is_landing = false;
                (void) copy_jobs_remove(b->jobs, *task);
        }
        s->record.copy_rows_done += n_rows;
        note_success(b);
        return 0;
}

int background_check(Background *b, Error *error) {
        Session *s = b->copier->session;
        int r;

        if (b->jobs && b->connection != s->n_connections)
                background_done(b);

        s->uses_jobs = !s->pooled && sink_has(s->applier.sink, SINK_PARALLEL) && now_usec() >= b->refused_until_usec;
        if (s->uses_jobs && !s->jobs_must_stop && !has_stale_task(b))
                return 0;

        b->next = next_snapshot_free(b->next);
        b->next_due_usec = now_usec() + SNAPSHOT_PAUSE_USEC;
        if (b->jobs)
                copy_jobs_stop(b->jobs);
        FOREACH_TASK(task, b)
        (void) copy_jobs_withdraw(b->jobs, task);
        taken_snapshot_done(&b->snapshot);

        r = collect(b, error);
        if (r >= 0)
                r = land(b, error);
        if (r >= 0)
                s->jobs_must_stop = s->jobs_are_running = false;
        return r;
}

static int add_task(Background *b, CopyTaskKind kind, const TableCheckpoint *entry, CopyTask **ret, Error *error) {
        Session *s = b->copier->session;
        const PrepTable *t = ranged_table_prepared(s, entry);
        _cleanup_(table_freep) Table *source = table_copy(t->table);
        Mapping *mapping = NULL;
        int r;

        r = mapping_new(source, &t->rule, rule_send_to(&t->rule, s->destination), s->server, s->destination, &mapping,
                        error);
        if (r < 0)
                return r;

        if (!b->jobs) {
                SinkSpec spec = {s->config, s->server, s->configured, s->database};

                b->jobs = copy_jobs_new(spec, s->applier.sink->claim_id, server_status_init_id(s->status));
                b->connection = s->n_connections;
                b->shown_usec = now_usec();
        }

        *ret = xnew0(CopyTask, 1);
        **ret = (CopyTask){kind,          TAKE_PTR(source),        mapping,
                           entry->copied, entry->ranges->n_ranges, .only_missing = t->rule.insert_only};
        (*ret)->keeps_surplus = !entry->ranges->may_replace && !s->destination->copy;
        return 0;
}

static int queue_table_task(Background *b, CopyTaskKind kind, const TableCheckpoint *entry, Error *error) {
        CopyTask *task;
        int r = add_task(b, kind, entry, &task, error);

        if (r >= 0)
                copy_jobs_add(b->jobs, task);
        return r;
}

static int queue_range(Background *b, const TableCheckpoint *entry, size_t index, Error *error) {
        const Session *s = b->copier->session;
        const CopyRanges *ranges = entry->ranges;
        CopyTask *task;
        KeyRange limits = {};
        int r;

        r = add_task(b, COPY_TASK_RANGE, entry, &task, error);
        if (r < 0)
                return r;

        if (ranges->lacks_key)
                ranged_table_drop_key(task->mapping);
        (void) copy_ranges_limits(ranges, index, task->source, &limits);
        task->index = index;
        task->column = xstrdup(limits.column);
        task->low = xstrdup(limits.low);
        task->high = xstrdup(limits.high);
        task->snapshot = b->snapshot.shared;
        task->grant = rule_grant_of(ranged_table_prepared(s, entry), s->destination);
        task->prep_stamp = s->prep->stamp;
        task->is_empty = ranges->ranges[index].is_empty;
        task->n_estimated = ranges->n_estimated / ranges->n_ranges;
        copy_jobs_add(b->jobs, task);
        return 0;
}

/* With INDEX SIZE_MAX, any task of the table counts. */
static bool has_task(const Background *b, uint64_t table_id, size_t index) {
        FOREACH_TASK(task, b)
        if (task->source->id == table_id && task->kind != COPY_TASK_ANALYZE &&
            (index == SIZE_MAX || task->kind == COPY_TASK_KEY || task->index == index))
                return true;
        return false;
}

/* Without its key, a table can only be loaded where it is known to be empty. */
static bool needs_key(const CopyRanges *ranges) {
        FOREACH_ARRAY(range, ranges->ranges, ranges->lacks_key ? ranges->n_ranges : 0)
                if (range->copied == 0 && (!range->is_empty || range->in_foreground))
                        return true;
        return ranges->lacks_key && copy_ranges_count_pending(ranges) == 0;
}

/* Returns the first range from INDEX on that a job should get, or n_ranges. */
static size_t find_range_for_job(const Background *b, const TableCheckpoint *entry, size_t index) {
        const CopyRanges *ranges = entry->ranges;

        while (index < ranges->n_ranges && (ranges->ranges[index].copied > 0 || ranges->ranges[index].in_foreground ||
                                            has_task(b, entry->id, index)))
                index++;
        return index;
}

static size_t count_queued(const Background *b) {
        size_t n = 0;

        FOREACH_TASK(task, b)
        n += task->kind == COPY_TASK_RANGE && task->state == COPY_TASK_QUEUED;
        return n;
}

/* Queues the keys that are due, and notes whether any table is waiting for a job. Returns 1 if a range is waiting to be
 * queued. */
static int survey_tables(Background *b, Error *error) {
        Session *s = b->copier->session;
        bool has_queue = count_queued(b) > 0, has_range = false, is_waiting = false;
        size_t i = 0;

        for (const TableCheckpoint *entry; (entry = checkpoints_next(&s->checkpoints, &i));) {
                if (!ranged_table_prepared(s, entry))
                        continue;
                if (!needs_key(entry->ranges)) {
                        has_range = has_range || has_queue || find_range_for_job(b, entry, 0) < entry->ranges->n_ranges;
                        continue;
                }

                withdraw_ranges(b, entry->id);
                is_waiting = true;
                int r = has_task(b, entry->id, SIZE_MAX) || now_usec() < b->outage.retry_usec
                                ? 0
                                : queue_table_task(b, COPY_TASK_KEY, entry, error);
                if (r < 0)
                        return r;
        }
        b->has_work = has_range || is_waiting;
        return has_range;
}

/* Returns 1 if the table's ranges can be read from the new snapshot. */
static int check_table(Background *b, const PrepTable *t, const TableCheckpoint *entry, Error *error) {
        Session *s = b->copier->session;

        if (needs_key(entry->ranges) || b->snapshot.shared.transaction.position < entry->copied)
                return 0;
        if (snapshot_check_definition(s, b->snapshot.source, t, &b->snapshot.catalogue, error) >= 0)
                return 1;
        if (s->drain && b->next_epoch == s->epoch)
                return -EPROTO;

        /* The extractor, or the operator, will bring the prep file up to date. */
        if (!s->config->follow_schema) {
                server_status_write_error(s->status, s->index, error);
                b->copier->shows_obstacle = true;
        }
        error_done(error);
        return 0;
}

static int queue_table(Background *b, const TableCheckpoint *entry, size_t *n_queued, Error *error) {
        Session *s = b->copier->session;
        int r = check_table(b, ranged_table_prepared(s, entry), entry, error);

        if (r <= 0)
                return r;

        /* This must be durable before any job commits rows. */
        if (!entry->ranges->rows_come_first) {
                checkpoints_change(&s->checkpoints, entry->id)->ranges->rows_come_first = true;
                r = session_commit(s, error);
        }
        for (size_t index = find_range_for_job(b, entry, 0);
             r >= 0 && index < entry->ranges->n_ranges && *n_queued < QUEUE_MAX;
             index = find_range_for_job(b, entry, index + 1), ++*n_queued)
                r = queue_range(b, entry, index, error);
        return MIN(r, 0);
}

static int compare_sizes(const void *a, const void *b) {
        uint64_t x = (*(const TableCheckpoint *const *) a)->ranges->n_estimated,
                 y = (*(const TableCheckpoint *const *) b)->ranges->n_estimated;

        return (x > y) - (x < y);
}

/* A table gets no changes while it waits for a job, so the smallest tables come first. */
static int queue_ranges(Background *b, Error *error) {
        _cleanup_free_ const TableCheckpoint **entries = NULL;
        Session *s = b->copier->session;
        size_t i = 0, n = 0, n_queued = 0;
        int r = 0;

        for (const TableCheckpoint *entry; (entry = checkpoints_next(&s->checkpoints, &i));)
                if (ranged_table_prepared(s, entry))
                        *ARRAY_ADD(entries, n) = entry;
        if (n > 1)
                qsort(entries, n, sizeof(const TableCheckpoint *), compare_sizes);

        FOREACH_ARRAY(entry, entries, n)
                if (r >= 0 && n_queued < QUEUE_MAX)
                        r = queue_table(b, *entry, &n_queued, error);
        return r;
}

static int take_up_snapshot(Background *b, Error *error) {
        _cleanup_(taken_snapshot_done) TakenSnapshot taken = {};
        Session *s = b->copier->session;
        int r;

        r = next_snapshot_finish(b->next, s, &taken, error);
        b->next = next_snapshot_free(b->next);
        if (r < 0 && r != -EAGAIN)
                return pause_after_failure(b, r, 0, error);
        error_done(error);

        b->n_useless++;
        b->next_due_usec = now_usec() + MIN(SNAPSHOT_PAUSE_USEC << MIN(b->n_useless, 8U), SNAPSHOT_RENEW_USEC);

        /* The ring may no longer have the changes that follow a snapshot which was slow to arrive. */
        if (r < 0 || taken.shared.transaction.position < b->next_floor[0])
                return 0;

        withdraw_ranges(b, 0);
        taken_snapshot_done(&b->snapshot);
        b->snapshot = TAKE_STRUCT(taken);
        b->snapshot_usec = now_usec();

        size_t n_before = count_tasks(b);
        s->jobs_are_running = n_before > 0;
        snapshot_skip_earlier_changes(s, b->snapshot.shared.transaction.position);
        r = queue_ranges(b, error);
        catalogue_done(&b->snapshot.catalogue);
        if (count_tasks(b) > n_before) {
                b->n_useless = 0;
                b->next_due_usec = now_usec() + SNAPSHOT_PAUSE_USEC;
        }
        return r;
}

static bool snapshot_is_in_use(const Background *b) {
        FOREACH_TASK(task, b)
        if (task->kind == COPY_TASK_RANGE && task->state != COPY_TASK_ENDED &&
            task->snapshot.transaction.position == b->snapshot.shared.transaction.position)
                return true;
        return false;
}

/* A job cannot join a snapshot that has been replaced. If connecting took longer than a snapshot does, the range of
 * each job that had failed in this way would get a new snapshot, and so make the next job fail, without end. */
static bool snapshot_may_be_replaced(const Background *b, uint64_t age_usec) {
        FOREACH_TASK(task, b)
        if (task->kind == COPY_TASK_RANGE && task->state == COPY_TASK_RUNNING && !task->has_connected)
                return false;
        return count_queued(b) == 0 || age_usec >= SNAPSHOT_RENEW_USEC;
}

static int schedule(Background *b, Error *error) {
        Session *s = b->copier->session;
        int r = b->next && next_snapshot_has_ended(b->next) ? take_up_snapshot(b, error) : 0;

        if (r >= 0)
                r = survey_tables(b, error);
        if (r < 0)
                return r;

        /* The last snapshots may have been of no use for lack of this prep file. */
        if (b->n_useless > 0 && b->next_epoch != s->epoch)
                b->next_due_usec = b->n_useless = 0;

        uint64_t now = now_usec(), age_usec = now - b->snapshot_usec;
        if (r > 0 && !b->next && now >= b->next_due_usec && snapshot_may_be_replaced(b, age_usec)) {
                b->next = next_snapshot_begin(s);
                b->next_epoch = s->epoch;
                b->next_floor[0] = b->next_floor[1] = s->record.position;
                b->floor_usec = now;
        }
        if (b->next && !next_snapshot_is_taken(b->next) && now >= b->floor_usec + FLOOR_INTERVAL_USEC) {
                b->next_floor[0] = b->next_floor[1];
                b->next_floor[1] = s->record.position;
                b->floor_usec = now;
        }

        if (age_usec >= SNAPSHOT_EXPIRE_USEC)
                withdraw_ranges(b, 0);
        if (!snapshot_is_in_use(b))
                taken_snapshot_done(&b->snapshot);

        if (b->jobs && !copy_jobs_start(b->jobs)) {
                b->refused_until_usec = now + REFUSED_USEC;
                s->snapshot_done = false;
        }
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
                return queue_table_task(b, COPY_TASK_ANALYZE, entry, error);

        session_clear_bindings(s);
        return sink->ops->ddl->alter(sink, &(Alteration){ALTER_ANALYZE, &(SinkTableSpec){entry->table}}, error);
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
                r = collect(b, error);
        if (r >= 0 && now_usec() >= b->landing_due_usec)
                r = land(b, error);
        if (r >= 0)
                update_record(b);
        if (r >= 0 && s->snapshot_done)
                r = ranged_tables_finish(b->copier, analyze_table, b, error);
        if (r >= 0 && s->snapshot_done && s->uses_jobs)
                r = schedule(b, error);
        if (r < 0)
                return r;

        update_record(b);
        b->has_work = b->has_work || count_tasks(b) > 0;
        s->jobs_are_running = count_tasks(b) > 0 || b->next;
        if (!b->has_work && s->snapshot_done)
                background_done(b);
        return 0;
}
