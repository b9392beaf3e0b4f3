#pragma once

/* Which edits of the configuration a running process can take up. */

#include "config/config.h"

/* The configuration as it is now, if a worker of SERVER can go on with it. Else NULL, having logged any mistake. */
Config *config_reload_for_worker(const Config *config, const ServerConfig *server);
/* Refuses CONFIG if NODE, which runs on OLD, cannot go on with it. */
int config_reload_check_node(const Config *old, const NodeConfig *node, const Config *config, Error *error);
