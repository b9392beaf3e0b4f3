#pragma once

/* The threads that copy in the background. Each job has its own connections, and takes tasks from a queue. A job
 * commits only rows. The sender enters the outcome in the table's checkpoint afterwards.
 *
 * Only the sender's thread calls these functions. It may read a task's outcome once the task has ended. */

#include <stdatomic.h>

#include "apply/copy_ranges.h"
#include "schema/mapping.h"
#include "schema/rule_change.h"

typedef enum CopyTaskKind {
        COPY_TASK_RANGE,
        COPY_TASK_KEY, /* builds the key of a table that was loaded without it */
        COPY_TASK_ANALYZE,
} CopyTaskKind;

typedef enum CopyTaskState {
        COPY_TASK_QUEUED,
        COPY_TASK_RUNNING,
        COPY_TASK_ENDED,
} CopyTaskState;

/* A snapshot that any job can join. */
typedef struct SharedSnapshot {
        ShortText name;
        Transaction transaction;
        uint64_t address; /* a place in the ring before it */
} SharedSnapshot;

/* A task owns all that it points to, so that it outlives the prep file. */
typedef struct CopyTask {
        CopyTaskKind kind;
        Table *source;
        Mapping *mapping;
        /* These tell which copy of the table the task belongs to: its checkpoint's `copied`, and its number of ranges.
         */
        Position begun;
        size_t n_ranges;

        /* For COPY_TASK_RANGE. */
        size_t index;
        char *column, *low, *high; /* see KeyRange; `column` is NULL for the whole table */
        SharedSnapshot snapshot;
        bool is_empty, only_missing, keeps_surplus;
        uint64_t n_estimated;
        RuleGrant grant;
        uint64_t prep_stamp; /* of the prep file that `grant` is from */

        _Atomic CopyTaskState state;
        atomic_bool has_connected; /* its job has joined the snapshot, which may be replaced from then on */
        _Atomic uint64_t n_rows;   /* so far */
        int result;
        uint64_t duration_usec;
        bool has_sent_commit; /* so after a failure, its rows may or may not be there */
        Error error;
        uint64_t n_differences[N_DIFFERENCE_KINDS];
} CopyTask;

typedef struct CopyJobs CopyJobs;

/* The jobs open the destination with SPEC, and share the claim CLAIM_ID. They borrow SPEC's configuration. */
CopyJobs *copy_jobs_new(SinkSpec spec, sd_id128_t claim_id, sd_id128_t init_id);
CopyJobs *copy_jobs_free(CopyJobs *jobs);

/* Takes ownership of TASK. */
void copy_jobs_add(CopyJobs *jobs, CopyTask *task);
/* All tasks that have not been removed, in the order in which they were added. */
CopyTask *const *copy_jobs_tasks(const CopyJobs *jobs, size_t *ret_n);
/* Frees TASK, unless it is running. Returns whether it has. */
bool copy_jobs_remove(CopyJobs *jobs, CopyTask *task);
/* Frees TASK if no job has begun it. */
bool copy_jobs_withdraw(CopyJobs *jobs, CopyTask *task);

/* Starts as many jobs as the queue can use. Returns false if no job can connect. */
bool copy_jobs_start(CopyJobs *jobs);
/* Interrupts all jobs, and waits until they have ended. One that has begun its commit finishes that first. */
void copy_jobs_stop(CopyJobs *jobs);
