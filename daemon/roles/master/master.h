#pragma once

/* The master reports on and controls every node. For nodes on this machine, it reads the status files and starts and
 * stops the units itself, so it does not depend on a running node master. For other nodes, it asks the master on their
 * machine to do the same. */

#include "bus/remote_master.h"
#include "bus/service.h"
#include "status/report.h"

/* A node on another machine. */
typedef struct Remote {
        RemoteMaster *link;
        bool differs; /* MSG_NODE_DIFFERS was logged, and MSG_NODE_AGREES not yet */
} Remote;

typedef struct Master {
        Service service;
        Config **config;
        uint64_t config_stamp;
        StatusReader *reader;
        Remote *remotes; /* one for each node in the configuration; the link is created on first use */
} Master;

Remote *master_remote(Master *m, const NodeConfig *node);
int master_load_config(Master *m, ErrorList *problems);
/* Parses a caller's TARGET, where "" means all. If ONLY_HERE, the target must lie within one node on this machine. */
int master_parse_target(Master *m, const char *text, bool only_here, Target *ret, Error *error);

/* query.c */
int master_method_status(sd_bus_message *call, void *userdata, sd_bus_error *ret_error);
int master_method_status_of(sd_bus_message *call, void *userdata, sd_bus_error *ret_error);
int master_method_list_nodes(sd_bus_message *call, void *userdata, sd_bus_error *ret_error);
int master_method_local_status(sd_bus_message *call, void *userdata, sd_bus_error *ret_error);

/* control.c */
int master_method_start(sd_bus_message *call, void *userdata, sd_bus_error *ret_error);
int master_method_stop(sd_bus_message *call, void *userdata, sd_bus_error *ret_error);
int master_method_reload(sd_bus_message *call, void *userdata, sd_bus_error *ret_error);
int master_method_local_order(sd_bus_message *call, void *userdata, sd_bus_error *ret_error);
