#pragma once

#include "config/config.h"

/* Looks at the worker that is being waited for: the extractor if DESTINATION is NULL, else that sender. If it is making
 * no progress, fills CAUSE with a warning that says why. Returns an exit status if waiting is of no use, and else 0. */
typedef int (*StallCheck)(const Config *config, const ServerConfig *server, const char *destination, Error *cause);

/* Returns once all that SERVER's source has committed so far is delivered to the destinations that TARGET covers.
 * -ETIME at the deadline. If a worker has stopped on an error, or CHECK gives up, fails with that, and gives the exit
 * status. Logs each new cause that CHECK finds. */
int wait_for_server(const Config *config, const ServerConfig *server, const Target *target, uint64_t until_usec,
                    StallCheck check, int *ret_exit_status, Error *error);
