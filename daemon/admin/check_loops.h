#pragma once

#include "config/config.h"

/* Adds an error to PROBLEMS if the configuration sends a table's changes back to the database that they came from, and
 * a server of SELECTION takes part in that. Changes nothing. A database that cannot be reached is skipped, since
 * check_server() reports that on its own node. Fails only if it is cancelled. */
int check_loops(const Config *config, const ServerConfig *const *selection, size_t n_selected, ErrorList *problems);
