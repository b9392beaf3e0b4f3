#pragma once

/* Status again and again: on the whole screen of a terminal, and else one after another. */

#include "status/json.h"

typedef struct StatusWatch {
        uint64_t interval_usec;
        bool json; /* a line for each */
        /* Gives a new status. */
        json_object *(*take)(void *userdata);
        void *userdata;
} StatusWatch;

/* Begins with FIRST, and goes on until it is interrupted or nobody reads. */
void status_watch(const StatusWatch *w, json_object *first);
