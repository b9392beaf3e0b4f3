#pragma once

/* What the sender knows of its jobs and their snapshot. send/background.c describes the steps of a range. */

#include "send/copy/copier.h"

#define SNAPSHOT_PAUSE_USEC (200 * USEC_PER_MSEC)

typedef struct Background {
        Copier *copier;
        CopyJobs *jobs;              /* NULL while there is nothing to do */
        bool has_work;               /* as of the last step, a range or a task is left */
        uint64_t connection;         /* the session's n_connections, whose claim the jobs share */
        uint64_t refused_until_usec; /* no job could connect, so the sender copies by itself until then */

        TakenSnapshot snapshot; /* the one for the queued ranges */
        uint64_t snapshot_usec; /* when it was taken */
        NextSnapshot *next;
        uint64_t next_epoch;    /* the session's, when `next` was begun */
        uint64_t next_due_usec; /* no snapshot is begun before this */
        unsigned n_useless;     /* how many snapshots in a row have served no range */
        /* While `next` is awaited: the ring is held from the first, which moves on to the second now and then. */
        Position next_floor[2];
        uint64_t floor_usec;

        Backoff outage; /* of the jobs alone; the stream goes on meanwhile */
        uint64_t landing_due_usec;
        uint64_t n_rows_shown; /* how many rows of unfinished ranges the record counts as done */
        uint64_t shown_usec;
} Background;

/* Goes through the tasks from the last to the first, so that the body may remove the present one. */
#define FOREACH_TASK(task, b)                                                                \
        for (size_t task##_left = background_count_tasks(b); task##_left > 0; task##_left--) \
                for (CopyTask *task = background_task_at(b, task##_left - 1); task; task = NULL)

size_t background_count_tasks(const Background *b);
CopyTask *background_task_at(const Background *b, size_t i);
/* Returns the checkpoint of TASK's table, or NULL if the copy that the task belongs to has been given up. */
TableCheckpoint *background_find_checkpoint(const Session *s, const CopyTask *task);
/* Takes the queued ranges of that table, or with 0 of all tables, out of the queue. */
void background_withdraw_ranges(Background *b, uint64_t table_id);
/* Pauses the copy after the failure R, if waiting may help, and else returns R. */
int background_pause_after_failure(Background *b, int r, uint64_t lost_usec, Error *error);
