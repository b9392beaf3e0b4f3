#pragma once

/* Translates start and stop commands into systemd jobs for a server's units, and into the markers of
 * state/stop_marker.h. Functions that take a batch add their errors to the batch's problems. */

#include "bus/jobs.h"

#define NODE_UNIT "hde-extract@%s.service"
#define EXTRACTOR_UNIT "hde-capture@%s.service"
#define SENDER_UNIT "hde-send@%s:%s.service"
#define SEND_MASTER_UNIT "hde-sendmaster@%s.service"

/* Registers the server's destinations in its status file, so that the ring keeps changes for them. Does nothing for a
 * server that is not initialised; the check at start reports that. */
int workers_register(const Config *config, const ServerConfig *server, Error *error);

/* These functions only add stop jobs. They set no stop marker. */
void workers_add_stop_senders(JobBatch *b, const char *server);
void workers_add_stop_server(JobBatch *b, const char *server);
void workers_add_stop_node(JobBatch *b, const Config *config, const NodeConfig *node);
/* Adds start jobs for the workers of SERVER that TARGET covers, except those that have a stop marker. */
void workers_add_start_server(JobBatch *b, const Config *config, const ServerConfig *server, const Target *target);
/* Adds the jobs that a reload needs for a server whose node and sendcontrol have not changed. Stops the senders of
 * removed destinations. Restarts the units that need new folders or credentials, because a unit gets those from its
 * drop-ins only when it starts. */
void workers_add_changes(JobBatch *b, const Config *old, const ServerConfig *before, const Config *config,
                         const ServerConfig *now);

/* Carry out hdectl start and hdectl stop for the part of NODE that TARGET covers, including the stop markers. With
 * WITH_NODE_MASTER, the node master is started too. */
void workers_start(JobBatch *b, const Config *config, const NodeConfig *node, const Target *target,
                   bool with_node_master);
void workers_stop(JobBatch *b, const Config *config, const NodeConfig *node, const Target *target);
