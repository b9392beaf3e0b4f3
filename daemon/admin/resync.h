#pragma once

#include "config/config.h"

typedef struct ResyncPlan {
        char **labels;   /* the tables that were named; NULL for all */
        char **archives; /* the tables to be copied that are meant to have rows which the source lacks */
        size_t n_tables; /* to be copied, archives included */
} ResyncPlan;

void resync_plan_done(ResyncPlan *plan);
/* Plans a resync of TABLES, spelled as in SQL; none means all. Refuses a table that the destination does not get.
 * Changes nothing. The caller frees PLAN even after a failure. */
int resync_plan(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                char *const *tables, ResyncPlan *plan, Error *error);
/* Asks the sender to carry out PLAN. Only with ERASE do its archives lose the rows that the source lacks. A sender that
 * is not running takes the request up at its next start. */
int resync_request(const ServerConfig *server, const DestinationConfig *destination, const ResyncPlan *plan, bool erase,
                   Error *error);

/* Waits for the requested resync. Returns 1 once the copy is done, and 0 if no sender is there to do it. If the sender
 * stops on an error, fails with that, and gives its exit status. */
int resync_wait(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                int *ret_exit_status, Error *error);
