#pragma once

/* The node master: checks the prep file, has systemd start the node's workers, watches what they publish in the status
 * files, and serves that on the bus. No data passes through it. */

#include "bus/service.h"
#include "status/report.h"

/* What the node master remembers about a worker between polls. */
typedef struct Watched {
        char name[NAME_LENGTH_MAX + 1]; /* of the destination; "" for the extractor */
        const char *state;              /* as last published; NULL before that */
        char *last_error;
        bool launched;          /* the worker was started once; after that, systemd and the operator control it */
        bool delayed;           /* the delay warning was logged, and the notice of its end not yet */
        uint64_t request_stamp; /* the stamp of the last request that the worker was restarted for */
} Watched;

/* NULL for the extractor. */
static inline const char *watched_destination(const Watched *watched) {
        return watched->name[0] ? watched->name : NULL;
}

typedef struct NodeServer {
        const ServerConfig *config;
        ServerReport report;
        uint64_t report_turn; /* the event loop iteration in which the report was read, from 1 */
        Watched extractor;
        Watched *destinations; /* in the order of the report at the last poll */
        size_t n_destinations;
        bool queue_full;
        bool send_master_launched;
} NodeServer;

/* The server or sender that a D-Bus object path refers to. */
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
        NodeObject found; /* the object that sd-bus last looked up */
        bool ready;
        bool stopping;
        int exit_status;
} Node;

/* Returns the server's report. It is read at most once in each iteration of the event loop, and stays valid until that
 * iteration ends. */
const ServerReport *node_report(Node *n, NodeServer *server);
/* Runs BATCH, logs its problems, and answers CALL unless that is NULL. */
void node_run(Node *n, JobBatch *batch, sd_bus_message *call);

/* reload.c */
/* Replaces the node's configuration with CONFIG, and rebuilds n->servers from it. */
void node_use_config(Node *n, Config *config);
void node_forget_config(Node *n);
/* Reloads the configuration file, and adds the jobs that the changes require to BATCH. */
void node_reload(Node *n, JobBatch *batch);

/* monitor.c */
/* Reads every worker's status, emits signals for what has changed, and logs delays. */
void node_poll(Node *n);
void node_server_done(Node *n, NodeServer *server);

/* launch.c */
/* Polls the workers, and starts those that have not been started yet. With RETRY, also starts those that stopped on a
 * mistake in the configuration or the prep file. */
void node_launch(Node *n, JobBatch *batch, bool retry);
/* Under systemd, tells hde-workers@NODE.service which servers the node has. */
void node_list_servers(const Node *n);
/* Starts the timer that polls the workers periodically. */
int node_watch(Node *n, Error *error);

/* objects.c */
int node_publish(Node *n, Error *error);
