#pragma once

/* STATEDIR/master.status: which initialisation this machine's state belongs to. Written by commands alone. */

#include <systemd/sd-id128.h>

#include "config/config.h"

typedef struct MasterStatus {
        char *hdeid;
        sd_id128_t init_id;
        uint64_t time_usec;
        char **nodes;
        char **servers;
} MasterStatus;

/* -ENOENT, with MSG_NOT_INITIALISED, if there is none. Refuses one that was made with another hdeid. */
int master_status_load(const Config *config, MasterStatus *ret, Error *error);
int master_status_save(const Config *config, const MasterStatus *status, Error *error);
char *master_status_path(const Config *config);
void master_status_done(MasterStatus *status);
