#include "log/log.h"
#include "receive/receiver.h"
#include "roles/roles.h"

int role_receive(Config **config, const RoleOptions *options) {
        _cleanup_(error_done) Error error = {};
        const Config *c = *config;

        if (c->receives)
                log_open_files(&(LogFiles){c->log_folder, "receive", "receive", c->error_file_bytes,
                                           c->trace_file_bytes, c->trace_interval_usec});
        if (receiver_run(config, &error) < 0)
                return log_error(&error);

        log_message(MSG_STOPPED, "The receiver has stopped.");
        return 0;
}
