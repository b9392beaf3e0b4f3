#include "send/jobs/schedule.h"

#include "base/wait.h"
#include "log/trace.h"
#include "send/copy/ranged_table.h"
#include "send/copy/snapshot.h"
#include "send/session/transaction.h"

/* A snapshot is replaced at this age. */
#define SNAPSHOT_RENEW_USEC (10 * USEC_PER_SEC)
#define FLOOR_INTERVAL_USEC (5 * USEC_PER_SEC)
#define QUEUE_MAX 256
#define REFUSED_USEC (60 * USEC_PER_SEC)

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

int schedule_table_task(Background *b, CopyTaskKind kind, const TableCheckpoint *entry, Error *error) {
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

        if (ranges->gets_all_changes)
                return ranges->n_ranges;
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

                background_withdraw_ranges(b, entry->id);
                is_waiting = true;
                int r = has_task(b, entry->id, SIZE_MAX) || now_usec() < b->outage.retry_usec
                                ? 0
                                : schedule_table_task(b, COPY_TASK_KEY, entry, error);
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

int schedule_from_snapshot(Background *b, TakenSnapshot *taken, Error *error) {
        Session *s = b->copier->session;
        int r;

        background_withdraw_ranges(b, 0);
        taken_snapshot_done(&b->snapshot);
        b->snapshot = TAKE_STRUCT(*taken);
        b->snapshot_usec = now_usec();

        size_t n_before = background_count_tasks(b);
        s->jobs_are_running = n_before > 0;
        snapshot_skip_earlier_changes(s, b->snapshot.shared.transaction.position);
        r = queue_ranges(b, error);
        catalogue_done(&b->snapshot.catalogue);
        if (background_count_tasks(b) > n_before) {
                b->n_useless = 0;
                b->next_due_usec = now_usec() + SNAPSHOT_PAUSE_USEC;
        }
        return r;
}

static int take_up_snapshot(Background *b, Error *error) {
        _cleanup_(taken_snapshot_done) TakenSnapshot taken = {};
        Session *s = b->copier->session;
        int r;

        r = next_snapshot_finish(b->next, s, &taken, error);
        b->next = next_snapshot_free(b->next);
        if (r < 0 && r != -EAGAIN)
                return background_pause_after_failure(b, r, 0, error);
        error_done(error);

        b->n_useless++;
        b->next_due_usec = now_usec() + MIN(SNAPSHOT_PAUSE_USEC << MIN(b->n_useless, 8U), SNAPSHOT_RENEW_USEC);

        /* The ring may no longer have the changes that follow a snapshot which was slow to arrive. */
        if (r < 0 || taken.shared.transaction.position < b->next_floor[0])
                return 0;

        return schedule_from_snapshot(b, &taken, error);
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

int schedule_tasks(Background *b, Error *error) {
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
                b->next = next_snapshot_begin(s, /* for_jobs= */ true);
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
                background_withdraw_ranges(b, 0);
        if (!snapshot_is_in_use(b))
                taken_snapshot_done(&b->snapshot);

        if (b->jobs && !copy_jobs_start(b->jobs)) {
                b->refused_until_usec = now + REFUSED_USEC;
                s->snapshot_done = false;
        }
        return r;
}
