#pragma once

/* Decides which edits of the configuration a running process can apply without a restart. */

#include "config/config.h"

/* Loads the configuration again. Returns it if a worker of SERVER can go on with it. Otherwise logs any mistake and
 * returns NULL. */
Config *config_reload_for_worker(const Config *config, const ServerConfig *server);
/* Refuses CONFIG if NODE, which runs on OLD, cannot go on with it. */
int config_reload_check_node(const Config *old, const NodeConfig *node, const Config *config, Error *error);
