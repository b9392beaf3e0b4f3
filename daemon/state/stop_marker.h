#pragma once

/* Stop markers record what the operator has stopped, so that it stays stopped until it is started. A marker is an empty
 * file: STATEDIR/SERVER/stopped for the extractor, and STATEDIR/SERVER/stopped.DEST for a sender. */

#include "config/config.h"

/* A DESTINATION of NULL stands for the extractor. */
bool stop_marker_is_set(const ServerConfig *server, const char *destination);
/* Creates or removes a marker. The change is visible at once, and is durable after stop_marker_sync(). */
int stop_marker_set(const ServerConfig *server, const char *destination, bool stopped, Error *error);
int stop_marker_sync(const ServerConfig *server, Error *error);

/* The marker of a whole node is STATEDIR/NODE.stopped. A change to it is durable on return. */
bool stop_marker_node_is_set(const Config *config, const NodeConfig *node);
int stop_marker_set_node(const Config *config, const NodeConfig *node, bool stopped, Error *error);
