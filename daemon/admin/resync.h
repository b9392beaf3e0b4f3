#pragma once

#include "config/config.h"

/* Asks the sender to empty and copy again TABLES, spelled as in SQL; none means all. Refuses a table that the
 * destination does not get. A sender that is not running takes the request up at its next start. */
int resync_request(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                   char *const *tables, Error *error);

/* Waits for the requested resync. Returns 1 once the copy is done, and 0 if no sender is there to do it. If the sender
 * stops on an error, fails with that, and gives its exit status. */
int resync_wait(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                int *ret_exit_status, Error *error);
