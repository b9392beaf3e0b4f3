#pragma once

/* Whose turn it is under sendmst. Senders are known by their numbers, from 1 to POOLED_SENDERS_MAX.
 *
 * Destinations wait in three lines: for changes, for a first copy, and for another try. Each line is served in rounds.
 * A round gives one turn to everyone who wanted one at its start, the oldest position first, so that a long backlog
 * starves nobody. The lines share the senders' time evenly, but the last two never get the last sender. */

#include "pool/task.h"

/* How often scheduler_look() is to be called. */
#define SCHEDULER_LOOK_USEC (50 * USEC_PER_MSEC)

typedef struct Scheduler Scheduler;

typedef struct SchedulerTally {
        size_t n_destinations;
        size_t n_in_turn, n_waiting, n_away, n_failed;
        size_t n_undrained; /* that still lack something which the ring had at the start, and can get it */
        int exit_status;    /* that goes with one of those that are away or have failed, else 0 */
} SchedulerTally;

/* Borrows the configuration. With DRAIN, sendintvl does not count. */
int scheduler_new(const Config *config, const ServerConfig *server, bool drain, Scheduler **ret, Error *error);
Scheduler *scheduler_free(Scheduler *s);
DEFINE_CLEANUP(Scheduler *, scheduler_free)
/* Goes on with a configuration that was loaded again; the old one may be freed after this, even if it fails. */
int scheduler_reconfigure(Scheduler *s, const Config *config, const ServerConfig *server, Error *error);

/* Takes note of the ring, the prep file and the operator's requests, and begins new rounds. */
int scheduler_look(Scheduler *s, Error *error);
/* How many more turns could begin now in a pool of N_SENDERS. */
size_t scheduler_demand(const Scheduler *s, unsigned n_senders);
/* Returns 1 with a turn for SENDER, who has none, or 0 if there is none to give. */
int scheduler_begin(Scheduler *s, unsigned sender, unsigned n_senders, Task *ret, Error *error);
int scheduler_end(Scheduler *s, unsigned sender, const TaskReport *report, Error *error);
/* The destination whose turn SENDER has, or NULL. */
const char *scheduler_turn_of(const Scheduler *s, unsigned sender);

/* Whether a destination waits for a later time, so that a sender will be needed even if nothing else happens. */
bool scheduler_expects_turns(const Scheduler *s);
SchedulerTally scheduler_tally(const Scheduler *s);
