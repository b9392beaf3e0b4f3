/* A job always takes work from the earliest table that has any. The job that starts a table also splits it. A job that
 * fails stops, since its connections are spoilt, and no later table is started. The earlier tables are still finished,
 * because each of them that has work left is being split by a job that has not failed. */

#include "verify/jobs.h"

#include <sys/eventfd.h>

#include "base/file.h"
#include "base/strv.h"
#include "base/thread.h"
#include "base/wait.h"

/* The differences of a table take memory and a file until the caller takes them. */
#define WAITING_SPILLS_MAX 8
/* More ranges than jobs keep all jobs busy to the end. That pays only if a range is a part of the table's pages, as it
 * tends to be with an integer key. */
#define INTEGER_RANGES_PER_JOB 4

typedef struct ComparedTable {
        const PrepTable *prepared;
        uint64_t weight;

        /* The job that starts the table sets these, and n_ranges last. */
        TableSplit split;
        bool is_absent;
        size_t n_ranges;

        size_t n_started, n_ended; /* ranges */
        double share_done;
        int failure;
        Error error;

        pthread_mutex_t outcome_mutex;
        TableDiff outcome; /* of the ranges that have ended */
} ComparedTable;

typedef struct Job {
        VerifyJobs *jobs;
        Source *source;
        Sink *sink;
        pthread_t thread;

        ComparedTable *table;
        size_t range;
        uint64_t n_estimated;
        double share_done; /* of the range */
} Job;

struct VerifyJobs {
        const CatchUp *p;
        sd_id128_t init_id;
        size_t n_wanted;
        Job *running;
        size_t n_running;
        int ended_fd; /* an eventfd that is written whenever a range ends */
        atomic_bool canceled;

        pthread_mutex_t mutex; /* for the rest, and for the tables except their outcomes */
        pthread_cond_t changed;
        ComparedTable *tables;
        size_t n_tables, n_taken, n_started;
        size_t n_usable; /* the tables before the first that has failed */
        size_t n_waiting_spills;
};

static bool has_ended(const ComparedTable *t) {
        return t->n_ranges > 0 && t->n_ended == t->n_ranges;
}

static ComparedTable *find_work(VerifyJobs *jobs) {
        for (size_t i = jobs->n_taken; i < MIN(jobs->n_started, jobs->n_usable); i++)
                if (jobs->tables[i].n_started < jobs->tables[i].n_ranges)
                        return &jobs->tables[i];
        if (jobs->n_started < jobs->n_usable && jobs->n_waiting_spills < WAITING_SPILLS_MAX)
                return &jobs->tables[jobs->n_started++];
        return NULL;
}

/* Returns false once the jobs are canceled. */
static bool wait_for_range(Job *job) {
        VerifyJobs *jobs = job->jobs;
        LOCKED(&jobs->mutex);

        while (!jobs->canceled) {
                job->table = find_work(jobs);
                if (job->table) {
                        job->range = job->table->n_started++;
                        job->share_done = 0;
                        return true;
                }
                (void) pthread_cond_wait(&jobs->changed, &jobs->mutex);
        }
        return false;
}

static void publish_ranges(Job *job) {
        LOCKED(&job->jobs->mutex);

        job->table->n_ranges = strv_length(job->table->split.bounds) + 1;
        (void) pthread_cond_broadcast(&job->jobs->changed);
}

/* Joins neighbouring ranges until there are at most N_RANGES. */
static void thin_bounds(TableSplit *split, size_t n_ranges) {
        size_t n_before = strv_length(split->bounds) + 1;
        char **bounds = NULL;

        if (n_before <= n_ranges)
                return;
        for (size_t i = 1; i < n_ranges; i++)
                strv_add(&bounds, split->bounds[i * n_before / n_ranges - 1]);
        strv_free(split->bounds);
        split->bounds = bounds;
}

static int split_table(Job *job, const Mapping *mapping, SinkTable *table, Error *error) {
        _cleanup_(table_freep) Table *sent = table_diff_sent_columns(mapping);
        TableSplit *split = &job->table->split;
        size_t n_jobs = job->jobs->n_wanted;
        int r;

        r = job->source->ops->snapshot->split(
                job->source, sent, n_jobs > 1 ? job->jobs->p->destination->copy_range_bytes : UINT64_MAX, split, error);
        if (r < 0 || !split->bounds)
                return r;

        /* The probe shows whether the destination can read ranges of that column. */
        r = job->sink->ops->scan->has_rows(job->sink, table, &(KeyRange){split->column, split->bounds[0]}, error);
        if (r < 0 && r != -EOPNOTSUPP)
                return r;
        error_done(error);

        const Column *column = &sent->columns[table_find_column(sent, split->column)];
        size_t n_per_job = column->kind == KIND_INTEGER && column->key == 1 ? INTEGER_RANGES_PER_JOB : 1;
        thin_bounds(split, r < 0 ? 1 : n_jobs * n_per_job);
        return 0;
}

/* A range that is read twice does not go back. */
static void note_share_done(Job *job, double share) {
        LOCKED(&job->jobs->mutex);

        if (share <= job->share_done)
                return;
        job->table->share_done += (share - job->share_done) / (double) job->table->n_ranges;
        job->share_done = share;
}

static int note_rows_done(void *userdata, uint64_t n_done, Error *error) {
        Job *job = userdata;

        note_share_done(job, (double) n_done / (double) (job->n_estimated + 1));
        return 0;
}

static int add_outcome(ComparedTable *t, TableDiff *range, Error *error) {
        LOCKED(&t->outcome_mutex);

        return table_diff_add(&t->outcome, range, error);
}

/* Equal texts prove nothing if a type means something else at the destination. */
static int check_meaning(const Job *job, const Mapping *mapping, Error *error) {
        Sink *sink = job->sink;
        int r;

        if (!sink_has(sink, SINK_USER_TYPES) || mapping->table->n_types + mapping->table->n_derived == 0)
                return 0;

        r = sink->ops->inspect(sink, &mapping->spec, job->jobs->init_id, error);
        return r == -EINVAL && error->code == MSG_DESTINATION_TABLE ? -EPROTOTYPE : r;
}

static int compare_in_table(Job *job, Mapping *mapping, SinkTable *table, Error *error) {
        ComparedTable *t = job->table;
        int r;

        if (job->range == 0) {
                r = check_meaning(job, mapping, error);
                if (r < 0)
                        return r;
                r = split_table(job, mapping, table, error);
                if (r < 0)
                        return r;
                publish_ranges(job);
        }

        char **bounds = t->split.bounds;
        KeyRange range = {t->split.column, job->range > 0 ? bounds[job->range - 1] : NULL,
                          bounds ? bounds[job->range] : NULL};
        job->n_estimated = t->split.n_rows / t->n_ranges;

        _cleanup_(table_diff_done) TableDiff diff = {job->source, job->sink,        table,          mapping,
                                                     &range,      job->n_estimated, note_rows_done, job};
        r = table_diff_run(&diff, error);
        if (r < 0)
                return r;

        note_share_done(job, 1);
        return add_outcome(t, &diff, error);
}

static int compare_range(Job *job, Error *error) {
        _cleanup_(mapping_freep) Mapping *mapping = NULL;
        const CatchUp *p = job->jobs->p;
        Sink *sink = job->sink;
        SinkTable *table = NULL;
        int r;

        r = mapping_of_prepared(job->table->prepared, p->server, p->destination, &mapping, error);
        if (r < 0)
                return r;

        r = sink->ops->open_table(sink, &mapping->spec, OPEN_EXISTING, &table, error);
        if (r < 0 && job->range == 0 && error->code == MSG_DESTINATION_TABLE &&
            sink->ops->inspect(sink, &mapping->spec, job->jobs->init_id, NULL) == 0) {
                job->table->is_absent = true;
                publish_ranges(job);
                return 0;
        }
        if (r < 0)
                return r;

        r = compare_in_table(job, mapping, table, error);
        sink->ops->close_table(sink, table);
        return r;
}

static void end_range(Job *job, int r, Error *error) {
        VerifyJobs *jobs = job->jobs;
        ComparedTable *t = job->table;
        LOCKED(&jobs->mutex);

        if (r >= 0) {
                t->n_ended++;
                jobs->n_waiting_spills += has_ended(t) && t->outcome.spill;
        } else if (t->failure == 0) {
                t->failure = r;
                error_move(&t->error, error);
                jobs->n_usable = MIN(jobs->n_usable, (size_t) (t - jobs->tables));
        }
        (void) eventfd_write(jobs->ended_fd, 1);
}

static void *run_job(void *userdata) {
        Job *job = userdata;
        int r = 0;

        wait_set_cancel(&job->jobs->canceled);
        while (r >= 0 && wait_for_range(job)) {
                _cleanup_(error_done) Error error = {};

                r = compare_range(job, &error);
                end_range(job, r, &error);
        }

        /* After a failure the source may still have a table locked, and it gives way to DDL only during a wait. */
        (void) wait_until(r < 0 ? USEC_INFINITY : 0);
        return NULL;
}

static void cancel_jobs(VerifyJobs *jobs) {
        LOCKED(&jobs->mutex);

        jobs->canceled = true;
        (void) pthread_cond_broadcast(&jobs->changed);
}

VerifyJobs *verify_jobs_free(VerifyJobs *jobs) {
        if (!jobs)
                return NULL;

        cancel_jobs(jobs);
        FOREACH_ARRAY(job, jobs->running, jobs->n_running)
                (void) pthread_join(job->thread, NULL);
        FOREACH_ARRAY(t, jobs->tables, jobs->n_tables) {
                table_split_done(&t->split);
                table_diff_done(&t->outcome);
                error_done(&t->error);
        }
        closep(&jobs->ended_fd);
        free(jobs->running);
        free(jobs->tables);
        return mfree(jobs);
}
DEFINE_CLEANUP(VerifyJobs *, verify_jobs_free)

int verify_jobs_start(const CatchUp *p, const AlignedSnapshot *m, const PrepTable *const *tables, size_t n_tables,
                      VerifyJobs **ret, Error *error) {
        _cleanup_(verify_jobs_freep) VerifyJobs *jobs = xnew0(VerifyJobs, 1);
        int r;

        *jobs = (VerifyJobs){
                .p = p,
                .init_id = server_status_init_id(p->waiter.status),
                .n_wanted = m->n_pairs,
                .running = xnew0(Job, m->n_pairs),
                .mutex = PTHREAD_MUTEX_INITIALIZER,
                .changed = PTHREAD_COND_INITIALIZER,
                .tables = xnew0(ComparedTable, n_tables),
                .n_tables = n_tables,
                .n_usable = n_tables,
        };
        for (size_t i = 0; i < n_tables; i++)
                jobs->tables[i] =
                        (ComparedTable){tables[i], catalogue_find(&m->catalogue, tables[i]->table->id)->n_rows + 1,
                                        .outcome_mutex = PTHREAD_MUTEX_INITIALIZER};

        jobs->ended_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        r = jobs->ended_fd < 0 ? -errno : 0;
        for (size_t i = 0; r >= 0 && i < m->n_pairs; i++) {
                jobs->running[i] = (Job){jobs, m->sources[i], m->sinks[i]};
                r = thread_start(run_job, &jobs->running[i], &jobs->running[i].thread);
                jobs->n_running += r >= 0;
        }
        if (jobs->n_running == 0)
                return error_set(error, r, MSG_COMMAND_FAILED, "Cannot start a thread: %s.", strerror(-r));

        *ret = TAKE_PTR(jobs);
        return 0;
}

static int take_if_ended(VerifyJobs *jobs, TableDiff *ret, Error *error) {
        LOCKED(&jobs->mutex);
        ComparedTable *t = &jobs->tables[jobs->n_taken];

        assert(jobs->n_taken < jobs->n_tables);

        if (t->failure < 0) {
                error_move(error, &t->error);
                return t->failure;
        }
        if (!has_ended(t))
                return JOBS_BUSY;

        jobs->n_taken++;
        jobs->n_waiting_spills -= t->outcome.spill != NULL;
        (void) pthread_cond_broadcast(&jobs->changed);

        t->outcome.mapping = t->outcome.with_derived ?: ret->mapping;
        *ret = TAKE_STRUCT(t->outcome);
        if (ret->spill)
                spill_order_by_key(ret->spill, ret->mapping->table);
        return t->is_absent ? JOBS_NO_TABLE : JOBS_COMPARED;
}

int verify_jobs_take(VerifyJobs *jobs, uint64_t until_usec, TableDiff *ret, Error *error) {
        for (;;) {
                eventfd_t n_ended;
                int r;

                (void) eventfd_read(jobs->ended_fd, &n_ended);
                r = take_if_ended(jobs, ret, error);
                if (r != JOBS_BUSY || now_usec() >= until_usec)
                        return r;

                r = wait_fd(jobs->ended_fd, POLLIN, until_usec);
                if (r < 0)
                        return r;
        }
}

double verify_jobs_progress(VerifyJobs *jobs) {
        LOCKED(&jobs->mutex);
        double done = 0;

        FOREACH_ARRAY(t, jobs->tables + jobs->n_taken, jobs->n_started - jobs->n_taken)
                done += t->share_done * (double) t->weight;
        return done;
}
