#pragma once

/* A destination that the ring knows and the configuration no longer has. */

#include "queue/server_status.h"

/* Leaves no trace of it. The caller holds its lock. After a failure it is still an orphan, so this can be repeated. */
int orphan_forget(const ServerConfig *server, ServerStatus *status, const DestinationEntry *entry, Error *error);
