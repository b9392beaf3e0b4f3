#pragma once

/* A task is one turn: a pooled sender serves one destination for a limited time. Task and TaskReport are sent between
 * the send master and the sender as raw structs. */

#include "change/position.h"
#include "config/config.h"
#include "server/backoff.h"

/* Increment this whenever a struct or an enum in this file changes. */
#define TASK_VERSION 2

typedef struct Task {
        uint64_t version;
        uint64_t config_usec; /* when the send master read its configuration, in now_usec() */
        uint64_t length_usec;
        uint64_t index;        /* of the destination's record in the status file */
        uint64_t logged_code;  /* the MessageCode that ended the previous turn, which is not logged again */
        Recurrence recurrence; /* from the last turn's report */
        char destination[NAME_LENGTH_MAX + 1];
} Task;

typedef enum TaskOutcome {
        TASK_DONE,       /* all that the ring had is delivered */
        TASK_UNFINISHED, /* the time was up, or the sender or the destination was stopped */
        TASK_OUTAGE,     /* the source or the destination is unreachable */
        TASK_FAILED,
        TASK_MISSED, /* another process had locked the destination, or the turn ended without an outcome */
} TaskOutcome;

typedef struct TaskReport {
        uint64_t outcome;
        uint64_t code; /* the MessageCode of a failure */
        uint64_t n_changes;
        Position ring_position; /* the position up to which the ring was complete */
        Recurrence recurrence;
        uint64_t retry_usec; /* after an outage, the earliest time for the next turn, in now_usec() */
} TaskReport;

/* Runs one turn. Logs any error, and stores it in the destination's record. */
TaskReport task_run(const Config *config, const ServerConfig *server, const Task *task);
