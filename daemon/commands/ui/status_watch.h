#pragma once

/* Shows the status repeatedly: full-screen on a terminal, and otherwise one page after another. */

#include "status/json.h"

typedef struct StatusWatch {
        uint64_t interval_usec;
        bool json; /* print each status as one line of JSON */
        /* Returns a new status. */
        json_object *(*take)(void *userdata);
        void *userdata;
} StatusWatch;

/* Shows FIRST, then new statuses until the process is interrupted or the output is closed. */
void status_watch(const StatusWatch *w, json_object *first);
