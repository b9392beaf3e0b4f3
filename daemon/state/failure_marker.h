#pragma once

/* Under sendmst a destination has no process that could stay stopped. Its record does that: one that has failed for
 * good gets no turn until the failure is cleared. */

#include "state/server_status.h"

/* Whether another try is of no use until the operator has acted. */
bool failure_lasts(const DestinationRecord *record);

/* Lets DESTINATION, or all if that is empty, wait for a turn again. Those that are stopped, or that only a resync can
 * help, stay as they are. */
int failure_markers_clear(const ServerConfig *server, const char *destination, Error *error);
