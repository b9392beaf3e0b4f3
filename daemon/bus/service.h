#pragma once

/* The event loop of a process that serves the bus. The loop feeds the watchdog. It ends if the bus goes away, so that
 * systemd restarts the process on the new bus. */

#include <systemd/sd-event.h>

#include "bus/jobs.h"

typedef struct Service {
        sd_event *event;
        sd_bus *bus;
        JobQueue *jobs;
} Service;

int service_open(Service *s, const Config *config, Error *error);
void service_done(Service *s);

/* From now on SIGTERM and SIGINT go to ON_STOP, and SIGHUP to ON_RELOAD, instead of to base/wait.h. */
int service_take_signals(Service *s, sd_event_signal_handler_t on_stop, sd_event_signal_handler_t on_reload,
                         void *userdata, Error *error);
/* Runs the loop until sd_event_exit() is called, and returns that call's code. */
int service_run(Service *s, Error *error);
