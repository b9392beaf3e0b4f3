#pragma once

/* What hdectl wait does. */

#include "config/config.h"

/* Returns once all that SERVER's source has committed so far is delivered to the destinations that TARGET covers.
 * Returns -ETIME at the deadline. If a worker or its node master has stopped on an error, fails with that, and gives
 * its exit status. Logs a warning for each new reason why there is no progress. */
int wait_for_server(const Config *config, const ServerConfig *server, const Target *target, uint64_t until_usec,
                    int *ret_exit_status, Error *error);
