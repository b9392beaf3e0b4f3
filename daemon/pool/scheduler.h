#pragma once

/* The scheduler decides which destination a pooled sender serves next, under sendcontrol = "sendmst". A turn is one
 * period in which a sender serves one destination. Senders are numbered from 1 to POOLED_SENDERS_MAX.
 *
 * Destinations wait in three queues: for changes, for a first copy, and for a retry. Each queue is served in rounds. A
 * round gives one turn to every destination that had work when the round started, the oldest position first, so that a
 * long backlog cannot starve the others. The queues share the senders' time evenly, but in a pool of several senders,
 * copies and retries always leave one for changes. */

#include "pool/task.h"

/* How often scheduler_poll() should be called. */
#define SCHEDULER_POLL_USEC (50 * USEC_PER_MSEC)

typedef struct Scheduler Scheduler;

typedef struct SchedulerTally {
        size_t n_destinations;
        size_t n_in_turn, n_waiting, n_away, n_failed;
        size_t n_undrained; /* destinations that can still get, but lack, changes that the ring had at the start */
        int exit_status;    /* the exit status for one of the unreachable or failed destinations, or 0 */
} SchedulerTally;

/* Borrows the configuration. With DRAIN, sendintvl is ignored. */
int scheduler_new(const Config *config, const ServerConfig *server, bool drain, Scheduler **ret, Error *error);
Scheduler *scheduler_free(Scheduler *s);
DEFINE_CLEANUP(Scheduler *, scheduler_free)
/* Switches to a reloaded configuration. The old one may be freed after this call, even if the call fails. */
int scheduler_reconfigure(Scheduler *s, const Config *config, const ServerConfig *server, Error *error);

/* Checks the ring, the prep file and the operator's requests for new work, and starts new rounds. */
int scheduler_poll(Scheduler *s, Error *error);
/* How many more turns could begin now in a pool of N_SENDERS. */
size_t scheduler_demand(const Scheduler *s, unsigned n_senders);
/* Assigns a turn to SENDER, which must be idle. Returns 1 with the task, or 0 if there is no work to assign. */
int scheduler_begin(Scheduler *s, unsigned sender, unsigned n_senders, Task *ret, Error *error);
int scheduler_end(Scheduler *s, unsigned sender, const TaskReport *report, Error *error);
/* Returns the destination that SENDER is serving, or NULL. */
const char *scheduler_turn_of(const Scheduler *s, unsigned sender);

/* Whether a destination has a turn due soon, so that a sender will be needed even if no new changes arrive. */
bool scheduler_expects_turns(const Scheduler *s);
SchedulerTally scheduler_tally(const Scheduler *s);
