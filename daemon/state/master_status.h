#pragma once

/* The master status file, STATEDIR/master.status, identifies the initialisation that this machine's state belongs to.
 * Only commands write it. */

#include <systemd/sd-id128.h>

#include "config/config.h"

typedef struct MasterStatus {
        char *hdeid;
        sd_id128_t init_id;
        uint64_t time_usec;
        char **nodes;
        char **servers;
} MasterStatus;

/* Returns -ENOENT, with MSG_NOT_INITIALISED, if the file does not exist. Also fails if it was created with another
 * hdeid. */
int master_status_load(const Config *config, MasterStatus *ret, Error *error);
int master_status_save(const Config *config, const MasterStatus *status, Error *error);
char *master_status_path(const Config *config);
void master_status_done(MasterStatus *status);
