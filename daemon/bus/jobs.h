#pragma once

/* Has systemd start, stop and reload units, without blocking. Batches run one after another, so that orders take
 * effect as they came; the jobs within one run side by side. */

#include "bus/bus.h"

typedef enum JobKind {
        JOB_START,
        JOB_RESTART,
        /* These leave a unit alone that is not running, and take a pattern with * for its name. */
        JOB_STOP,
        JOB_RELOAD,
        JOB_TRY_RESTART,
} JobKind;

typedef struct JobQueue JobQueue;
typedef struct JobBatch JobBatch;

/* PROBLEMS may be changed, and is freed afterwards. */
typedef void (*BatchCallback)(ErrorList *problems, void *userdata);

int job_queue_new(sd_bus *bus, JobQueue **ret, Error *error);
/* Batches that are not done end with a problem. */
JobQueue *job_queue_free(JobQueue *q);
/* Takes BATCH over. CALLBACK is called once, when every job has ended, which may be before this returns. */
void job_queue_add(JobQueue *q, JobBatch *batch, BatchCallback callback, void *userdata);

JobBatch *job_batch_new(void);
/* Only for one that no queue has taken over. */
void job_batch_free(JobBatch *b);
void job_batch_add(JobBatch *b, JobKind kind, const char *format, ...) _printf_(3, 4);
/* The jobs that follow wait for those before. */
void job_batch_barrier(JobBatch *b);
/* The same, but they are dropped if anything has gone wrong until then. */
void job_batch_barrier_or_end(JobBatch *b);
/* Where those who fill a batch add what went wrong on their side. */
ErrorList *job_batch_problems(JobBatch *b);

/* Whether the machine is still booting. Blocks. */
bool systemd_is_booting(sd_bus *bus);
