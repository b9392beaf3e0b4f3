#include "base/wait.h"
#include "capture/extractor.h"
#include "log/log.h"
#include "log/trace.h"
#include "roles/roles.h"
#include "server/config_reload.h"

static int extractor_loop(Extractor *e, Config **config, const char *name, Error *error) {
        int r;

        while ((r = extractor_step(e, error)) == 0) {
                Config *fresh =
                        wait_take_reload() ? config_reload_for_worker(*config, config_server(*config, name)) : NULL;

                if (!fresh)
                        continue;
                r = extractor_reconfigure(e, fresh, config_server(fresh, name), error);
                config_free(*config);
                *config = fresh;
                if (r < 0)
                        break;
        }
        return r == -ECANCELED ? 0 : r;
}

int role_capture(Config **config, const RoleOptions *options) {
        _cleanup_free_ char *process = xasprintf("capture %s", options->argument);
        const ServerConfig *server = config_server(*config, options->argument);
        _cleanup_(error_done) Error error = {}, finish_error = {};
        _cleanup_(extractor_freep) Extractor *e = NULL;
        const char *name = options->argument;
        int r;

        /* Exit with EXIT_CONFIG, because systemd would restart the process forever after EXIT_USAGE. */
        if (!server) {
                if (target_parse(*config, name, &(Target){}, &error) >= 0)
                        error_fill(&error, -EINVAL, MSG_USAGE, "%s is not a server in %s.", name, (*config)->path);
                log_error(&error);
                return EXIT_CONFIG;
        }

        log_set_context(server->node->name, name, NULL);
        r = role_server_is_needed(*config, server, &error);
        if (r == 0) {
                notify_ready();
                log_message(MSG_STOPPED, "Server %s has no table to send, and needs no extractor.", name);
                return 0;
        }
        if (r >= 0)
                r = extractor_open(*config, server, (ExtractorOptions){options->drain, !getenv("NOTIFY_SOCKET")}, &e,
                                   &error);
        if (r < 0)
                return log_error(&error);

        role_open_log(*config, server->node, process, name, NULL);
        log_message(MSG_STARTED, "The extractor of %s has started.", name);
        trace_event("start", "hde %s", HDE_VERSION);
        notify_ready();

        r = extractor_loop(e, config, name, &error);
        int finished = extractor_finish(e, r < 0 ? &error : NULL, &finish_error);
        trace_event("stop", "%s", r < 0 || finished < 0 ? "failed" : "in good order");
        if (r < 0 || finished < 0)
                return log_error(r < 0 ? &error : &finish_error);

        log_message(MSG_STOPPED, "The extractor of %s has %s.", name, r > 0 ? "drained" : "stopped");
        return 0;
}
