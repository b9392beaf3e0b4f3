#pragma once

/* What hdectl init and hdectl drop SERVER do. */

#include "config/config.h"

typedef struct InitOptions {
        bool force;
        bool no_prep;
} InitOptions;

/* Initialises each of SERVERS that is not yet initialised, or with `force` all of them, and returns their number.
 * Leaves nothing behind if it fails. Adds all errors and warnings to PROBLEMS, and a line for each server to REPORT. */
int init_servers(const Config *config, const ServerConfig *const *servers, size_t n_servers, InitOptions options,
                 Buffer *report, ErrorList *problems);

/* Removes the server's slot, publications and state. */
int drop_server_state(const Config *config, const ServerConfig *server, Error *error);
