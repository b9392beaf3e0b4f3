#pragma once

/* Compares tables in several threads, one for each pair of connections of an aligned snapshot. The threads share the
 * tables, and the ranges of a large one. The caller gets the results table by table, in the order that it has given. */

#include "compare/table_diff.h"
#include "verify/aligned_snapshot.h"

typedef struct VerifyJobs VerifyJobs;

/* The jobs borrow the TABLES, which must be in the snapshot's catalogue, and use the snapshot's connections until they
 * are freed. */
int verify_jobs_start(const CatchUp *p, const AlignedSnapshot *m, const PrepTable *const *tables, size_t n_tables,
                      VerifyJobs **ret, Error *error);
/* If any table has not been taken successfully, the snapshot can only be freed afterwards. */
VerifyJobs *verify_jobs_free(VerifyJobs *jobs);

typedef enum JobsResult {
        JOBS_BUSY,     /* the time is up */
        JOBS_COMPARED, /* RET has the outcome, with the differences in the order of their keys */
        JOBS_NO_TABLE, /* the destination lacks the table */
} JobsResult;

/* Waits for the next table, and returns a JobsResult. RET must have that table's mapping. A failure is that of the
 * table, as from table_diff_run(), and no later table can be taken. */
int verify_jobs_take(VerifyJobs *jobs, uint64_t until_usec, TableDiff *ret, Error *error);
/* How much is done of the tables that have not been taken. Each counts as its estimated rows plus one. */
double verify_jobs_progress(VerifyJobs *jobs);
