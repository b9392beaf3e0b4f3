#pragma once

/* Which nodes are on this machine, and whether their node masters and send masters live.
 *
 * A node master holds byte 0 of STATEDIR/NODE.lock from its start, and byte 1 once it is ready. If it fails, it leaves
 * its error in the file. A send master holds byte 0 of STATEDIR/SERVER/sendmaster.lock. */

#include "config/config.h"

/* NULL for all. */
static inline const NodeConfig *target_node(const Target *t) {
        return t->server ? t->server->node : t->node;
}

static inline bool target_covers_node(const Target *t, const NodeConfig *node) {
        return !target_node(t) || target_node(t) == node;
}

/* What hdectl init was run for here comes before what the configuration says of hosts. */
bool liveness_node_is_here(const Config *config, const NodeConfig *node);

/* Returns the descriptor that holds the lock. -EBUSY if a node master is running. */
int liveness_node_claim(const Config *config, const NodeConfig *node, Error *error);
void liveness_node_ready(int fd);
void liveness_node_failed(int fd, const Error *error);
/* running, connecting (during the check at start), failed or stopped. *RET_ERROR is NULL unless it has failed. */
const char *liveness_node_state(const Config *config, const NodeConfig *node, char **ret_error);
bool liveness_node_is(const Config *config, const NodeConfig *node, const char *state);

char *liveness_send_master_path(const ServerConfig *server);
bool liveness_send_master_lives(const ServerConfig *server);
/* While destinations wait and no pooled sender runs, the send master holds one more byte through its descriptor. */
void liveness_pool_set_empty(int fd, bool empty);
bool liveness_pool_is_empty(const ServerConfig *server);
