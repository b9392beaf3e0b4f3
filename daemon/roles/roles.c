#include "roles/roles.h"

#include "log/log.h"
#include "schema/startup_check.h"
#include "server/provision.h"

void role_open_log(const Config *config, const NodeConfig *node, const char *process, const char *server,
                   const char *destination) {
        log_set_context(node ? node->name : NULL, server, destination);
        log_open_files(&(LogFiles){config->log_folder, node ? node->name : "master", process, config->error_file_bytes,
                                   config->trace_file_bytes, config->trace_interval_usec});
}

int role_server_is_needed(const Config *config, const ServerConfig *server, Error *error) {
        _cleanup_(prep_freep) Prep *prep = NULL;
        int r;

        if (provision_exists(server))
                return 1;
        r = startup_check_prep(config, server, &prep, error);
        return r < 0 ? r : prep_server(prep, server->name)->n_tables > 0;
}
