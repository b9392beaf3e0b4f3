#include "bus/jobs.h"

#include <sys/queue.h>

#include "base/strv.h"

/* The bus allows a connection only 128 pending calls, so stay well below that. */
#define CALLS_MAX 32

static const struct {
        const char *method, *verb;
} kinds[] = {
        [JOB_START] = {"StartUnit", "start"},
        [JOB_RESTART] = {"RestartUnit", "start"},
        [JOB_STOP] = {"StopUnit", "stop"},
        [JOB_RELOAD] = {"ReloadOrTryRestartUnit", "reload"},
        [JOB_TRY_RESTART] = {"TryRestartUnit", "restart"},
};

typedef struct Job {
        TAILQ_ENTRY(Job) list;
        JobBatch *batch;
        JobKind kind;
        char *unit;
        bool after_barrier;
        bool needs_success;
        sd_bus_slot *call; /* set while the reply is pending */
        char *path;        /* the object path of systemd's job, once it is known */
} Job;

TAILQ_HEAD(JobList, Job);

struct JobBatch {
        TAILQ_ENTRY(JobBatch) list;
        JobQueue *queue;
        struct JobList waiting, running;
        size_t n_calls;
        bool next_after_barrier, next_needs_success;
        bool was_denied;
        ErrorList problems;
        BatchCallback callback;
        void *userdata;
};

struct JobQueue {
        sd_bus *bus;
        sd_bus_slot *match;
        TAILQ_HEAD(, JobBatch) batches;
};

static void job_queue_advance(JobQueue *q);

static Job *job_new(JobBatch *b, JobKind kind, char *unit) {
        Job *job = xnew0(Job, 1);

        *job = (Job){.batch = b, .kind = kind, .unit = unit};
        return job;
}

static void job_free(Job *job) {
        sd_bus_slot_unref(job->call);
        free(job->unit);
        free(job->path);
        free(job);
}

static void job_end(Job *job) {
        TAILQ_REMOVE(&job->batch->running, job, list);
        job_free(job);
}

static void job_list_clear(struct JobList *jobs) {
        for (Job *job = TAILQ_FIRST(jobs), *next; job; job = next) {
                next = TAILQ_NEXT(job, list);
                job_free(job);
        }
        TAILQ_INIT(jobs);
}

JobBatch *job_batch_new(void) {
        JobBatch *b = xnew0(JobBatch, 1);

        TAILQ_INIT(&b->waiting);
        TAILQ_INIT(&b->running);
        return b;
}

void job_batch_free(JobBatch *b) {
        job_list_clear(&b->waiting);
        error_list_done(&b->problems);
        free(b);
}

void job_batch_add(JobBatch *b, JobKind kind, const char *format, ...) {
        va_list ap;
        Job *job;

        va_start(ap, format);
        job = job_new(b, kind, xvasprintf(format, ap));
        va_end(ap);

        job->after_barrier = b->next_after_barrier;
        job->needs_success = b->next_needs_success;
        b->next_after_barrier = b->next_needs_success = false;
        TAILQ_INSERT_TAIL(&b->waiting, job, list);
}

void job_batch_barrier(JobBatch *b) {
        b->next_after_barrier = true;
}

void job_batch_barrier_or_end(JobBatch *b) {
        b->next_after_barrier = b->next_needs_success = true;
}

ErrorList *job_batch_problems(JobBatch *b) {
        return &b->problems;
}

static void batch_end(JobBatch *b) {
        TAILQ_REMOVE(&b->queue->batches, b, list);
        job_list_clear(&b->running);
        b->callback(&b->problems, b->userdata);
        job_batch_free(b);
}

static void job_fail(const Job *job, const char *reason) {
        Error *error = error_list_add(&job->batch->problems);

        error_fill(error, 0, MSG_UNIT_FAILED, "Cannot %s %s (%s).", kinds[job->kind].verb, job->unit, reason);
        error_hint(error, "See journalctl -u %s.", job->unit);
}

static void job_refused(const Job *job, const sd_bus_error *answer) {
        JobBatch *b = job->batch;
        Error *error;

        if (!sd_bus_error_has_names(answer, SD_BUS_ERROR_ACCESS_DENIED,
                                    SD_BUS_ERROR_INTERACTIVE_AUTHORIZATION_REQUIRED)) {
                job_fail(job, answer->message ?: answer->name);
                return;
        }
        if (b->was_denied)
                return;

        b->was_denied = true;
        error = error_list_add(&b->problems);
        error_fill(error, 0, MSG_NOT_ALLOWED, "systemd does not let hde %s %s.", kinds[job->kind].verb, job->unit);
        error_hint(error, "Install polkit (polkitd), and check that hde's rule, 50-hde.rules, is in its rules.d.");
}

/* Queues a job for each unit that matched the pattern, ahead of the other waiting jobs. */
static int read_units(Job *job, sd_bus_message *reply) {
        const char *unit;
        int r;

        r = sd_bus_message_enter_container(reply, 'a', "(ssssssouso)");
        while (r > 0) {
                r = sd_bus_message_read(reply, "(ssssssouso)", &unit, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
                                        NULL);
                if (r > 0 && !strchr(unit, '*')) {
                        Job *found = job_new(job->batch, job->kind, xstrdup(unit));

                        TAILQ_INSERT_HEAD(&job->batch->waiting, found, list);
                }
        }
        return r;
}

static int on_reply(sd_bus_message *reply, void *userdata, sd_bus_error *ret_error) {
        Job *job = userdata;
        JobQueue *q = job->batch->queue;
        const char *path = NULL;

        job->call = sd_bus_slot_unref(job->call);
        job->batch->n_calls--;

        if (sd_bus_message_is_method_error(reply, NULL))
                job_refused(job, sd_bus_message_get_error(reply));
        else if ((strchr(job->unit, '*') ? read_units(job, reply) : sd_bus_message_read(reply, "o", &path)) < 0)
                job_fail(job, "systemd's answer is malformed");

        if (path)
                job->path = xstrdup(path);
        else
                job_end(job);
        job_queue_advance(q);
        return 0;
}

static int on_job_removed(sd_bus_message *message, void *userdata, sd_bus_error *ret_error) {
        JobQueue *q = userdata;
        JobBatch *b = TAILQ_FIRST(&q->batches);
        const char *path, *result;

        if (!b || sd_bus_message_read(message, "uoss", NULL, &path, NULL, &result) < 0)
                return 0;

        /* systemd merges equal jobs for one unit, so several of our jobs may have the same path. */
        for (Job *job = TAILQ_FIRST(&b->running), *next; job; job = next) {
                next = TAILQ_NEXT(job, list);
                if (!streq_ptr(job->path, path))
                        continue;
                if (!streq(result, "done") && !streq(result, "skipped"))
                        job_fail(job, result);
                job_end(job);
        }
        job_queue_advance(q);
        return 0;
}

static void job_begin(Job *job) {
        JobBatch *b = job->batch;
        sd_bus *bus = b->queue->bus;
        int r;

        TAILQ_REMOVE(&b->waiting, job, list);
        TAILQ_INSERT_TAIL(&b->running, job, list);

        /* Inactive units are listed too: one of them may have a start job that has yet to run. */
        if (strchr(job->unit, '*'))
                r = sd_bus_call_method_async(bus, &job->call, SYSTEMD_NAME, SYSTEMD_PATH, SYSTEMD_INTERFACE,
                                             "ListUnitsByPatterns", on_reply, job, "asas", 0, 1, job->unit);
        else
                r = sd_bus_call_method_async(bus, &job->call, SYSTEMD_NAME, SYSTEMD_PATH, SYSTEMD_INTERFACE,
                                             kinds[job->kind].method, on_reply, job, "ss", job->unit, "replace");
        if (r < 0) {
                job_fail(job, strerror(-r));
                job_end(job);
                return;
        }
        b->n_calls++;
}

static void job_queue_advance(JobQueue *q) {
        for (JobBatch *b; (b = TAILQ_FIRST(&q->batches)); batch_end(b)) {
                for (Job *job; (job = TAILQ_FIRST(&b->waiting)); job_begin(job)) {
                        if (b->n_calls >= CALLS_MAX || (job->after_barrier && !TAILQ_EMPTY(&b->running)))
                                return;
                        if (job->needs_success && b->problems.n_errors > 0)
                                break;
                }
                if (!TAILQ_EMPTY(&b->running))
                        return;
        }
}

void job_queue_add(JobQueue *q, JobBatch *batch, BatchCallback callback, void *userdata) {
        batch->queue = q;
        batch->callback = callback;
        batch->userdata = userdata;
        TAILQ_INSERT_TAIL(&q->batches, batch, list);
        job_queue_advance(q);
}

int job_queue_new(sd_bus *bus, JobQueue **ret, Error *error) {
        _cleanup_free_ JobQueue *q = xnew0(JobQueue, 1);
        int r;

        q->bus = bus;
        TAILQ_INIT(&q->batches);

        /* No Subscribe() call is needed: systemd sends JobRemoved to the client that created the job. */
        r = sd_bus_match_signal(bus, &q->match, SYSTEMD_NAME, SYSTEMD_PATH, SYSTEMD_INTERFACE, "JobRemoved",
                                on_job_removed, q);
        if (r < 0)
                return bus_failure(error, r, "listen to systemd");

        *ret = TAKE_PTR(q);
        return 0;
}

JobQueue *job_queue_free(JobQueue *q) {
        if (!q)
                return NULL;

        for (JobBatch *b; (b = TAILQ_FIRST(&q->batches)); batch_end(b))
                error_fill(error_list_add(&b->problems), 0, MSG_COMMAND_FAILED,
                           "The process ended before systemd had done all that it was asked.");
        sd_bus_slot_unref(q->match);
        return mfree(q);
}

bool systemd_is_booting(sd_bus *bus) {
        uint64_t finished_usec;

        return sd_bus_get_property_trivial(bus, SYSTEMD_NAME, SYSTEMD_PATH, SYSTEMD_INTERFACE,
                                           "FinishTimestampMonotonic", NULL, 't', &finished_usec) >= 0 &&
               finished_usec == 0;
}
