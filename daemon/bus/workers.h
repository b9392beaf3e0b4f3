#pragma once

/* Which units a server has, and what an order to start or stop means for them and for the marks of state/stop_marker.h.
 * Whatever goes wrong is added to the batch's problems. */

#include "bus/jobs.h"

#define NODE_UNIT "hde-extract@%s.service"
#define EXTRACTOR_UNIT "hde-capture@%s.service"
#define SENDER_UNIT "hde-send@%s:%s.service"
#define SEND_MASTER_UNIT "hde-sendmaster@%s.service"

/* Makes the ring hold its changes for each of the server's destinations. A server that is not initialised is left to
 * the check at start. */
int workers_register(const Config *config, const ServerConfig *server, Error *error);

/* These add jobs alone, and leave no mark. */
void workers_add_stop_senders(JobBatch *b, const char *server);
void workers_add_stop_server(JobBatch *b, const char *server);
void workers_add_stop_node(JobBatch *b, const Config *config, const NodeConfig *node);
/* What TARGET covers of SERVER, but for what is marked as stopped. */
void workers_add_start_server(JobBatch *b, const Config *config, const ServerConfig *server, const Target *target);
/* For a server that stays on its node, under the same sendcontrol. Stops the senders that are gone. A unit has the
 * folders and credentials that its drop-ins named when it was started, so one that needs others is started anew. */
void workers_add_changes(JobBatch *b, const Config *old, const ServerConfig *before, const Config *config,
                         const ServerConfig *now);

/* The operator's orders, for what TARGET covers of NODE. Starting includes the node master if WITH_NODE_MASTER. */
void workers_start(JobBatch *b, const Config *config, const NodeConfig *node, const Target *target,
                   bool with_node_master);
void workers_stop(JobBatch *b, const Config *config, const NodeConfig *node, const Target *target);
