#pragma once

/* Tells which nodes are on this machine, and whether their node masters and send masters are running.
 *
 * A node master locks byte 0 of STATEDIR/NODE.lock when it starts, and byte 1 once it is ready. If it fails, it writes
 * its error to that file. A send master locks byte 0 of STATEDIR/SERVER/sendmaster.lock. */

#include "config/config.h"

/* Returns NULL if the target covers all nodes. */
static inline const NodeConfig *target_node(const Target *t) {
        return t->server ? t->server->node : t->node;
}

static inline bool target_covers_node(const Target *t, const NodeConfig *node) {
        return !target_node(t) || target_node(t) == node;
}

/* Whether NODE is on this machine. The nodes that hdectl init recorded here take precedence over the hosts in the
 * configuration. */
bool liveness_node_is_here(const Config *config, const NodeConfig *node);

/* Takes the node master's lock, and returns the descriptor that holds it. Returns -EBUSY if a node master is
 * running. */
int liveness_node_claim(const Config *config, const NodeConfig *node, Error *error);
void liveness_node_ready(int fd);
void liveness_node_failed(int fd, const Error *error);
/* Returns "running", "connecting" (during the check at start), "failed" or "stopped". *RET_ERROR is NULL unless the
 * node has failed. */
const char *liveness_node_state(const Config *config, const NodeConfig *node, char **ret_error);
bool liveness_node_is(const Config *config, const NodeConfig *node, const char *state);

char *liveness_send_master_path(const ServerConfig *server);
bool liveness_send_master_lives(const ServerConfig *server);
/* While destinations are waiting and no pooled sender runs, the send master locks one more byte through FD, so that
 * status can report it. */
void liveness_pool_set_empty(int fd, bool empty);
bool liveness_pool_is_empty(const ServerConfig *server);
