#pragma once

/* Has systemd start, stop and reload units, without blocking. Batches run one after another, so that commands take
 * effect in the order in which they arrived. The jobs within one batch run concurrently. */

#include "bus/bus.h"

typedef enum JobKind {
        JOB_START,
        JOB_RESTART,
        /* The following kinds do nothing to a unit that is not running, and accept a pattern with * as the unit's
         * name. */
        JOB_STOP,
        JOB_RELOAD,
        JOB_TRY_RESTART,
} JobKind;

typedef struct JobQueue JobQueue;
typedef struct JobBatch JobBatch;

/* The callback may modify PROBLEMS, which is freed when it returns. */
typedef void (*BatchCallback)(ErrorList *problems, void *userdata);

int job_queue_new(sd_bus *bus, JobQueue **ret, Error *error);
/* Unfinished batches are ended, and their callbacks get an error. */
JobQueue *job_queue_free(JobQueue *q);
/* Takes ownership of BATCH. CALLBACK is called once, when every job has ended, which may be before this function
 * returns. */
void job_queue_add(JobQueue *q, JobBatch *batch, BatchCallback callback, void *userdata);

JobBatch *job_batch_new(void);
/* Frees a batch that was not passed to job_queue_add(). */
void job_batch_free(JobBatch *b);
void job_batch_add(JobBatch *b, JobKind kind, const char *format, ...) _printf_(3, 4);
/* Jobs added after this call wait for all earlier jobs of the batch. */
void job_batch_barrier(JobBatch *b);
/* Like job_batch_barrier(), but the later jobs are dropped if the batch has any problem by then. */
void job_batch_barrier_or_end(JobBatch *b);
/* Returns the batch's list of problems, to which the code that fills the batch can add its own errors. */
ErrorList *job_batch_problems(JobBatch *b);

/* Whether the machine is still booting. Blocks. */
bool systemd_is_booting(sd_bus *bus);
