#pragma once

/* The node master: checks the prep file, has systemd start the node's workers, watches what they publish in the status
 * files, and serves that on the bus. No data passes through it. */

#include "bus/service.h"
#include "status/report.h"

/* What the node master remembers of a worker from one look to the next. */
typedef struct Watched {
        char name[NAME_LENGTH_MAX + 1]; /* of the destination; "" for the extractor */
        const char *state;              /* as last published; NULL before that */
        char *last_error;
        bool launched;          /* it has been started once, so from here on it is systemd's and the operator's */
        bool delayed;           /* the delay warning was logged, and its all-clear not yet */
        uint64_t request_stamp; /* the last request that it was started for */
} Watched;

/* NULL for the extractor. */
static inline const char *watched_destination(const Watched *watched) {
        return watched->name[0] ? watched->name : NULL;
}

typedef struct NodeServer {
        const ServerConfig *config;
        ServerReport report;
        uint64_t report_turn; /* the turn of the event loop in which it was read, from 1 */
        Watched extractor;
        Watched *destinations; /* in the order of the report at the last look */
        size_t n_destinations;
        bool queue_full;
        bool send_master_launched;
} NodeServer;

/* What an object path stands for. */
typedef struct NodeObject {
        struct Node *node;
        const ServerReport *server;
        const DestinationReport *destination; /* NULL for the server itself */
        const WorkerReport *worker;
} NodeObject;

typedef struct Node {
        Service service;
        Config **config;
        const NodeConfig *self;
        int lock_fd;
        StatusReader *reader;
        NodeServer *servers;
        size_t n_servers;
        uint64_t prep_stamp;
        sd_event_source *tick;
        NodeObject found; /* the last that sd-bus asked for */
        bool ready;
        bool stopping;
        int exit_status;
} Node;

/* Reports are read at most once in a turn of the event loop, and stay as they are until its end. */
const ServerReport *node_report(Node *n, NodeServer *server);
/* Runs BATCH, logs its problems, and answers CALL unless that is NULL. */
void node_run(Node *n, JobBatch *batch, sd_bus_message *call);

/* reload.c */
/* Makes n->servers those of the node in CONFIG, which replaces the one before. */
void node_use_config(Node *n, Config *config);
void node_forget_config(Node *n);
/* Loads the file again, and adds what follows from that to BATCH. */
void node_reload(Node *n, JobBatch *batch);

/* monitor.c */
/* Looks at every worker: publishes what has changed, and logs delays. */
void node_look(Node *n);
void node_server_done(Node *n, NodeServer *server);

/* launch.c */
/* Looks, and starts the workers that have not been started yet. With RETRY, also those that a mistake in the
 * configuration or the prep file has stopped. */
void node_launch(Node *n, JobBatch *batch, bool retry);
/* Under systemd, tells hde-workers@NODE.service which servers the node has. */
void node_list_servers(const Node *n);
/* Looks again and again from now on. */
int node_watch(Node *n, Error *error);

/* objects.c */
int node_publish(Node *n, Error *error);
