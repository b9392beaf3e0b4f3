#pragma once

#include "settings/config.h"

/* Returns once all that SERVER's source has committed so far is delivered to the destinations that TARGET covers.
 * -ETIME at the deadline. If a worker has stopped on an error, fails with that, and gives its exit status. */
int await_server(const Config *config, const ServerConfig *server, const Target *target, uint64_t until_usec,
                 int *ret_exit_status, Error *error);
