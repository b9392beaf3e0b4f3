#pragma once

/* One turn of one destination on a pooled sender. Both structs go from process to process as they are. */

#include "change/position.h"
#include "config/config.h"
#include "server/backoff.h"

/* Goes up whenever anything below changes. */
#define TASK_VERSION 2

typedef struct Task {
        uint64_t version;
        uint64_t config_usec; /* when the send master read its configuration, in now_usec() */
        uint64_t length_usec;
        uint64_t index;        /* of the destination's record in the status file */
        uint64_t logged_code;  /* the MessageCode that ended the last turn, and is not to be logged again */
        Recurrence recurrence; /* from the last turn's report */
        char destination[NAME_LENGTH_MAX + 1];
} Task;

typedef enum TaskOutcome {
        TASK_DONE,       /* all that the ring had is delivered */
        TASK_UNFINISHED, /* the time was up, or the sender or the destination was stopped */
        TASK_OUTAGE,     /* a peer is away */
        TASK_FAILED,
        TASK_MISSED, /* another process had the destination, or the sender has ended without a report */
} TaskOutcome;

typedef struct TaskReport {
        uint64_t outcome;
        uint64_t code; /* the MessageCode of a failure */
        uint64_t n_changes;
        Position ring_position; /* how far the ring was complete */
        Recurrence recurrence;
        uint64_t retry_usec; /* after an outage, there is to be no turn before this, in now_usec() */
} TaskReport;

/* Logs what goes wrong, and leaves it in the destination's record. */
TaskReport task_run(const Config *config, const ServerConfig *server, const Task *turn);
