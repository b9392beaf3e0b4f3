#pragma once

/* What the operator has stopped, and what therefore stays stopped until it is started. Each mark is an empty file:
 * STATEDIR/SERVER/stopped for the extractor, and STATEDIR/SERVER/stopped.DEST for a sender. */

#include "settings/config.h"

/* A DESTINATION of NULL stands for the extractor. */
bool stopped_is_marked(const ServerConfig *server, const char *destination);
/* Sets or removes a mark. It is seen at once, and survives a power cut after stopped_sync(). */
int stopped_mark(const ServerConfig *server, const char *destination, bool stopped, Error *error);
int stopped_sync(const ServerConfig *server, Error *error);

/* The same for a whole node, in STATEDIR/NODE.stopped. Durable on return. */
bool stopped_node_is_marked(const Config *config, const NodeConfig *node);
int stopped_mark_node(const Config *config, const NodeConfig *node, bool stopped, Error *error);
