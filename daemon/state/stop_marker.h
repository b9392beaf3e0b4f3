#pragma once

/* What the operator has stopped, and what therefore stays stopped until it is started. Each mark is an empty file:
 * STATEDIR/SERVER/stopped for the extractor, and STATEDIR/SERVER/stopped.DEST for a sender. */

#include "config/config.h"

/* A DESTINATION of NULL stands for the extractor. */
bool stop_marker_is_set(const ServerConfig *server, const char *destination);
/* Sets or removes a mark. It is seen at once, and survives a power cut after stop_marker_sync(). */
int stop_marker_set(const ServerConfig *server, const char *destination, bool stopped, Error *error);
int stop_marker_sync(const ServerConfig *server, Error *error);

/* The same for a whole node, in STATEDIR/NODE.stopped. Durable on return. */
bool stop_marker_node_is_set(const Config *config, const NodeConfig *node);
int stop_marker_set_node(const Config *config, const NodeConfig *node, bool stopped, Error *error);
