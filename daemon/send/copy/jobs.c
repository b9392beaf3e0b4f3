#include "send/copy/jobs.h"

#include "base/file.h"
#include "base/strv.h"
#include "base/thread.h"
#include "base/wait.h"
#include "base/watchdog.h"
#include "send/copy/reconcile.h"
#include "server/drivers.h"

/* A job without a task keeps its connections for this long, in case more are queued. */
#define LINGER_USEC (200 * USEC_PER_MSEC)
#define POLL_USEC (5 * USEC_PER_MSEC)
#define RULES_INTERVAL_USEC (250 * USEC_PER_MSEC)
/* After a server has refused a connection, no more jobs than it has granted run for this long. */
#define REFUSED_USEC (60 * USEC_PER_SEC)

typedef struct Job {
        CopyJobs *jobs;
        pthread_t thread;
        bool is_started; /* only the sender's thread uses this */
        atomic_bool has_ended;
        bool was_refused;

        Applier applier;
        Source *source;
        Position joined; /* the snapshot that `source` has */

        CopyTask *task;
        uint64_t rules_due_usec; /* when the rules are checked next */
        uint64_t allowed_stamp;  /* file_stamp() of a configuration file that allows the task, or 0 */
} Job;

struct CopyJobs {
        SinkSpec spec;
        char *database; /* what `spec` points to */
        sd_id128_t claim_id, init_id;

        pthread_mutex_t lock; /* guards changes to the list, and the step of a task from queued to running */
        CopyTask **tasks;
        size_t n_tasks;

        pthread_mutex_t source_lock; /* held by the job that is connecting to the source */
        pthread_mutex_t config_lock; /* held by the job that is reading the configuration file */

        Job jobs[COPY_JOBS_MAX];
        atomic_bool canceled;
        size_t n_refused;
        uint64_t refused_usec;
};

static void task_free(CopyTask *task) {
        mapping_free(task->mapping);
        table_free(task->source);
        free(task->column);
        free(task->low);
        free(task->high);
        rule_grant_done(&task->grant);
        error_done(&task->error);
        free(task);
}

static CopyTask *take_task(CopyJobs *jobs) {
        LOCKED(&jobs->lock);

        FOREACH_ARRAY(task, jobs->tasks, jobs->n_tasks)
                if ((*task)->state == COPY_TASK_QUEUED) {
                        (*task)->state = COPY_TASK_RUNNING;
                        return *task;
                }
        return NULL;
}

static int open_destination(Job *job, Error *error) {
        Applier *a = &job->applier;
        int r;

        r = drivers_open_sink(job->jobs->spec, &a->sink, error);
        if (r >= 0)
                r = a->sink->ops->join(a->sink, job->jobs->claim_id, error);
        return r < 0 ? r : loop_guard_open(a, job->jobs->init_id, error);
}

/* The jobs connect one by one. The source admits a job only if it has connections to spare, and would admit none if all
 * came at once. */
static int open_source(Job *job, const CopyTask *task, Error *error) {
        LOCKED(&job->jobs->source_lock);
        int r = source_open(job->jobs->spec.server, &job->source, error);

        if (r >= 0)
                r = job->source->ops->snapshot->join(job->source, task->snapshot.name.s, error);
        if (r < 0)
                job->source = source_free(job->source);
        return r;
}

static int connect_for_task(Job *job, const CopyTask *task, Error *error) {
        int r = job->applier.sink ? 0 : open_destination(job, error);

        /* A snapshot keeps VACUUM from removing rows, so it is given up as soon as possible. */
        if (task->kind != COPY_TASK_RANGE)
                job->source = source_free(job->source);
        if (r < 0 || task->kind != COPY_TASK_RANGE)
                return r;

        if (!job->source)
                r = open_source(job, task, error);
        else if (job->joined != task->snapshot.transaction.position)
                r = job->source->ops->snapshot->join(job->source, task->snapshot.name.s, error);
        job->joined = task->snapshot.transaction.position;
        return r;
}

static void disconnect(Job *job) {
        job->source = source_free(job->source);
        applier_done(&job->applier);
        job->applier = (Applier){};
}

/* The sender may be held up for long, and cannot stop the jobs meanwhile. So each job checks for itself whether edited
 * rules forbid its range, and then fails with -ECANCELED. */
static int check_allowed(Job *job) {
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_(config_freep) Config *edited = NULL;
        const SinkSpec *spec = &job->jobs->spec;
        const CopyTask *task = job->task;

        job->rules_due_usec = now_usec() + RULES_INTERVAL_USEC;
        if (task->kind != COPY_TASK_RANGE ||
            (!wait_reload_is_pending() && !prep_is_outdated(spec->config, &(Prep){.stamp = task->prep_stamp})))
                return 0;

        uint64_t stamp = file_stamp(spec->config->path);
        if (stamp == job->allowed_stamp)
                return 0;

        LOCKED(&job->jobs->config_lock);
        if (config_load(spec->config->path, &edited, &problems) >= 0 &&
            !rules_allow_grant(edited, spec->server, spec->destination->name, task->source, &task->grant))
                return -ECANCELED;
        job->allowed_stamp = stamp;
        return 0;
}

static int count_rows(void *userdata, uint64_t n_rows, Error *error) {
        Job *job = userdata;
        int r = wait_check();

        job->task->n_rows = n_rows;
        return r < 0 || now_usec() < job->rules_due_usec ? r : check_allowed(job);
}

static int write_range(Job *job, CopyTask *task, Error *error) {
        Applier *a = &job->applier;
        TableWriter writer = {task->mapping};
        uint64_t seq = 0;
        RowCopy copy = {
                .applier = a,
                .source = job->source,
                .writer = &writer,
                .range = task->column ? &(KeyRange){task->column, task->low, task->high} : NULL,
                .snapshot = &task->snapshot.transaction,
                .seq = &seq,
                .scope = {.only_missing = task->only_missing, .keeps_surplus = task->keeps_surplus},
                .n_estimated = task->n_estimated,
                .tick = count_rows,
                .userdata = job,
        };
        int r;

        r = table_writer_open(a, &writer, /* create= */ false, error);
        if (r >= 0)
                r = reconcile_or_load(&copy, task->is_empty, error);
        if (r >= 0)
                r = applier_settle(a, error);
        if (r >= 0)
                r = a->sink->ops->flush(a->sink, error);

        compactor_done(&a->compactor);
        writer.mapping = NULL;
        table_writer_done(a, &writer);
        task->n_rows = copy.n_rows;
        memcpy(task->n_differences, copy.n_differences, sizeof task->n_differences);
        return r;
}

static int run_task(Job *job, CopyTask *task, Error *error) {
        Sink *sink = job->applier.sink;
        Alteration alteration = {task->kind == COPY_TASK_KEY ? ALTER_KEY : ALTER_ANALYZE, &task->mapping->spec};
        int r;

        r = task->kind == COPY_TASK_RANGE ? write_range(job, task, error)
                                          : sink->ops->ddl->alter(sink, &alteration, error);
        if (r >= 0)
                r = wait_check();
        if (r >= 0)
                r = check_allowed(job);
        if (r < 0)
                return r;

        /* The sender may write to the table once the jobs have stopped, so no commit may be left in doubt. */
        wait_set_cancel(NULL);
        task->has_sent_commit = true;
        r = applier_commit(&job->applier, &(Progress){}, /* wait= */ true, error);
        wait_set_cancel(&job->jobs->canceled);
        return r;
}

static void *job_main(void *userdata) {
        Job *job = userdata;
        uint64_t idle_until_usec = 0;

        wait_set_cancel(&job->jobs->canceled);
        while (wait_check() >= 0) {
                CopyTask *task = take_task(job->jobs);
                int r;

                if (!task && now_usec() >= idle_until_usec)
                        break;
                if (!task) {
                        (void) wait_until(now_usec() + POLL_USEC);
                        continue;
                }

                uint64_t begun_usec = now_usec();
                job->task = task;
                job->allowed_stamp = 0;
                r = check_allowed(job);
                if (r >= 0)
                        r = connect_for_task(job, task, &task->error);
                /* A server may limit its connections, so leave the task to the other jobs. If the cause is another,
                 * the sender meets it too, and reports it. */
                if (r < 0 && r != -EAGAIN && r != -ECANCELED) {
                        error_done(&task->error);
                        task->state = COPY_TASK_QUEUED;
                        job->was_refused = true;
                        break;
                }

                task->has_connected = true;
                if (r >= 0)
                        r = run_task(job, task, &task->error);
                if (r < 0)
                        disconnect(job);
                task->result = MIN(r, 0);
                task->duration_usec = now_usec() - begun_usec;
                task->state = COPY_TASK_ENDED;
                idle_until_usec = now_usec() + LINGER_USEC;
        }

        disconnect(job);
        job->has_ended = true;
        return NULL;
}

CopyJobs *copy_jobs_new(SinkSpec spec, sd_id128_t claim_id, sd_id128_t init_id) {
        CopyJobs *jobs = xnew0(CopyJobs, 1);

        *jobs = (CopyJobs){spec,
                           xstrdup(spec.database),
                           claim_id,
                           init_id,
                           PTHREAD_MUTEX_INITIALIZER,
                           .source_lock = PTHREAD_MUTEX_INITIALIZER,
                           .config_lock = PTHREAD_MUTEX_INITIALIZER};
        jobs->spec.database = jobs->database;
        return jobs;
}

CopyJobs *copy_jobs_free(CopyJobs *jobs) {
        if (!jobs)
                return NULL;
        copy_jobs_stop(jobs);
        FOREACH_ARRAY(task, jobs->tasks, jobs->n_tasks)
                task_free(*task);
        free(jobs->tasks);
        free(jobs->database);
        return mfree(jobs);
}

void copy_jobs_add(CopyJobs *jobs, CopyTask *task) {
        LOCKED(&jobs->lock);

        *ARRAY_ADD(jobs->tasks, jobs->n_tasks) = task;
}

CopyTask *const *copy_jobs_tasks(const CopyJobs *jobs, size_t *ret_n) {
        *ret_n = jobs ? jobs->n_tasks : 0;
        return jobs ? jobs->tasks : NULL;
}

static bool remove_task(CopyJobs *jobs, CopyTask *task, bool only_queued) {
        LOCKED(&jobs->lock);
        CopyTaskState state = task->state;
        size_t i = 0;

        if (state == COPY_TASK_RUNNING || (only_queued && state != COPY_TASK_QUEUED))
                return false;

        while (jobs->tasks[i] != task)
                i++;
        memmove(jobs->tasks + i, jobs->tasks + i + 1, (--jobs->n_tasks - i) * sizeof(CopyTask *));
        task_free(task);
        return true;
}

bool copy_jobs_remove(CopyJobs *jobs, CopyTask *task) {
        return remove_task(jobs, task, /* only_queued= */ false);
}

bool copy_jobs_withdraw(CopyJobs *jobs, CopyTask *task) {
        return remove_task(jobs, task, /* only_queued= */ true);
}

static void note_refusal(CopyJobs *jobs) {
        jobs->n_refused++;
        jobs->refused_usec = now_usec();
}

static void join_job(Job *job) {
        LONG_CALL();

        (void) pthread_join(job->thread, NULL);
        job->is_started = false;
        if (job->was_refused)
                note_refusal(job->jobs);
}

bool copy_jobs_start(CopyJobs *jobs) {
        size_t n_allowed, n_started = 0, n_wanted = 0;

        for (Job *job = jobs->jobs; job < jobs->jobs + COPY_JOBS_MAX; job++) {
                if (job->is_started && job->has_ended)
                        join_job(job);
                n_started += job->is_started;
        }
        FOREACH_ARRAY(task, jobs->tasks, jobs->n_tasks)
                n_wanted += (*task)->state != COPY_TASK_ENDED;

        if (now_usec() >= jobs->refused_usec + REFUSED_USEC)
                jobs->n_refused = 0;
        n_allowed = LESS_BY(jobs->spec.destination->copy_jobs, jobs->n_refused);

        FOREACH_ARRAY(job, jobs->jobs, COPY_JOBS_MAX) {
                if (job->is_started || n_started >= MIN(n_allowed, n_wanted))
                        continue;
                *job = (Job){jobs};
                job->is_started = thread_start(job_main, job, &job->thread) >= 0;
                if (!job->is_started)
                        note_refusal(jobs);
                n_started++;
        }
        return n_allowed > 0 || n_started > 0;
}

void copy_jobs_stop(CopyJobs *jobs) {
        jobs->canceled = true;
        FOREACH_ARRAY(job, jobs->jobs, COPY_JOBS_MAX)
                if (job->is_started)
                        join_job(job);
        jobs->canceled = false;
}
