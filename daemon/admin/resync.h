#pragma once

#include "config/config.h"

/* Asks the sender to empty and copy again TABLES, spelled as in SQL; none means all. Refuses a table that the
 * destination does not get. A sender that is not running takes the request up at its next start. */
int resync_request(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                   char *const *tables, Error *error);
