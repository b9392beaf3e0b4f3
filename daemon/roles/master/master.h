#pragma once

/* The master: shows and steers every node. It reads the files and moves the units of those on this machine itself, so
 * that it needs no node master to be alive, and asks the master on each other machine to do the same there. */

#include "bus/remote_master.h"
#include "bus/service.h"
#include "status/report.h"

/* A node on another machine. */
typedef struct Remote {
        RemoteMaster *link;
        bool differs; /* MSG_NODE_DIFFERS was logged, and its all-clear not yet */
} Remote;

typedef struct Master {
        Service service;
        Config **config;
        uint64_t config_stamp;
        StatusReader *reader;
        Remote *remotes; /* one for each node of the configuration; without a link until that is needed */
} Master;

Remote *master_remote(Master *m, const NodeConfig *node);
int master_load_config(Master *m, ErrorList *problems);
/* Parses what a caller gave as a TARGET; "" is all. If ONLY_HERE, it must lie within one node on this machine. */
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
