#pragma once

#include "config/config.h"

/* Adds an error to PROBLEMS if the configuration sends a table's changes from one of its servers, by way of others,
 * back to the database that they came from. Changes nothing. A database that cannot be reached is passed over, since
 * check_server() reports that. Fails only if it is cancelled. */
int check_loops(const Config *config, ErrorList *problems);
