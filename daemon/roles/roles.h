#pragma once

/* The roles that hded can run. Each role function logs any error and returns the exit status. */

#include "config/config.h"

typedef struct RoleOptions {
        const char *argument; /* NODE, SERVER or SERVER:DEST; NULL for the master */
        bool drain;
} RoleOptions;

/* A role may replace *config with a reloaded configuration. */
int role_master(Config **config, const RoleOptions *options);
int role_node(Config **config, const RoleOptions *options);
int role_capture(Config **config, const RoleOptions *options);
int role_send(Config **config, const RoleOptions *options);
int role_pooled_send(Config **config, const RoleOptions *options); /* role_send() for SERVER:N */
int role_sendmaster(Config **config, const RoleOptions *options);
int role_receive(Config **config, const RoleOptions *options);

/* Sets the log's context, and opens the error and trace files of NODE, or the master's if that is NULL. */
void role_open_log(const Config *config, const NodeConfig *node, const char *process, const char *server,
                   const char *destination);

/* Returns 0 if SERVER has no state files because it has no table to send, and 1 otherwise. */
int role_server_is_needed(const Config *config, const ServerConfig *server, Error *error);
