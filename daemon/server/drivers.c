#include "server/drivers.h"

#include "base/file.h"
#include "base/strv.h"
#include "sink/sink.h"
#include "source/source.h"

char *drivers_destination_path(const Config *config, const ServerConfig *server, const DestinationConfig *destination) {
        const SinkOps *ops = sink_find(&destination->endpoint, NULL);

        return ops && ops->path ? ops->path(&(SinkSpec){config, server, destination}) : NULL;
}

char *drivers_canonical_path(const Config *config, const ServerConfig *server, const DestinationConfig *destination) {
        _cleanup_free_ char *path = drivers_destination_path(config, server, destination);

        return path ? path_canonical(path) : NULL;
}

static int check_paths(const Config *config, const DestinationConfig *destination, char ***taken, Error *error) {
        FOREACH_ARRAY(server, config->servers, config->n_servers) {
                if (!config_sends(config, server, destination))
                        continue;

                _cleanup_free_ char *path = drivers_canonical_path(config, server, destination);
                if (strv_contains(*taken, path)) {
                        error_fill(error, -EINVAL, MSG_CONFIG, "%s: more than one sender would write to %s.",
                                   destination->endpoint.location, path);
                        error_hint(
                                error,
                                "Give each destination a path of its own, with {server} in it if there are several servers.");
                        return -EINVAL;
                }
                strv_add(taken, path);
        }
        return 0;
}

int drivers_load_config(const char *path, Config **ret, ErrorList *problems) {
        _cleanup_(config_freep) Config *config = NULL;
        _cleanup_(strv_freep) char **taken = NULL;
        _cleanup_(error_done) Error error = {};
        size_t n_before;
        int r;

        r = config_load(path, &config, problems);
        if (r < 0)
                return r;
        n_before = problems->n_errors;

        FOREACH_ARRAY(server, config->servers, config->n_servers) {
                const SourceOps *ops = source_find(&server->endpoint, &error);

                if (!ops || ops->check_url(&server->endpoint, &error) < 0)
                        error_move(error_list_add(problems), &error);
        }
        FOREACH_ARRAY(destination, config->destinations, config->n_destinations) {
                const SinkOps *ops = sink_find(&destination->endpoint, &error);
                size_t n_errors = problems->n_errors;

                if (ops)
                        ops->check_config(destination, problems);
                if (!ops || (problems->n_errors == n_errors && ops->features & SINK_ONE_SERVER &&
                             check_paths(config, destination, &taken, &error) < 0))
                        error_move(error_list_add(problems), &error);
        }
        if (problems->n_errors > n_before)
                return -EINVAL;

        *ret = TAKE_PTR(config);
        return 0;
}

static bool is_below(const char *path, const char *folder) {
        const char *rest = startswith(path, folder);

        return rest && (*rest == 0 || *rest == '/') && !strstr(rest, "/..");
}

static void add_folder_of(const Config *config, const char *path, char ***folders) {
        _cleanup_free_ char *folder = path ? path_parent(path) : NULL;

        if (folder && !is_below(folder, config->state_folder) && !is_below(folder, config->log_folder) &&
            !strv_contains(*folders, folder))
                strv_add(folders, folder);
}

/* A receiver learns the servers' names only from the senders, so use the deepest folder above {server} in the path. */
static void add_received_folder(const Config *config, const DestinationConfig *destination, char ***folders) {
        const ServerConfig any = {.name = "{server}", .folder = config->state_folder};
        _cleanup_free_ char *path = drivers_destination_path(config, &any, destination);
        char *name = path ? strstr(path, any.name) : NULL;

        if (name)
                name[1] = 0;
        add_folder_of(config, path, folders);
}

char **drivers_outside_folders(const Config *config) {
        char **folders = NULL;

        FOREACH_ARRAY(destination, config->destinations, config->n_destinations)
                if (destination->allow)
                        add_received_folder(config, destination, &folders);

        FOREACH_ARRAY(server, config->servers, config->n_servers) {
                if (!config_node_is_local(config, server->node))
                        continue;

                STRV_FOREACH(path, server->queue_files)
                        add_folder_of(config, *path, &folders);
                FOREACH_ARRAY(destination, config->destinations, config->n_destinations) {
                        _cleanup_free_ char *path = drivers_destination_path(config, server, destination);

                        if (config_sends(config, server, destination))
                                add_folder_of(config, path, &folders);
                }
        }
        return folders;
}

PositionFormat drivers_position_format(const ServerConfig *server) {
        return source_find(&server->endpoint, NULL)->format_position;
}

int drivers_open_sink(SinkSpec spec, Sink **ret, Error *error) {
        spec.format_position = drivers_position_format(spec.server);
        return sink_find(&spec.destination->endpoint, NULL)->open(&spec, ret, error);
}

bool drivers_destination_heals(const DestinationConfig *destination) {
        const SinkOps *ops = sink_find(&destination->endpoint, NULL);

        return destination->detach_when_full && destination->copy && ops && ops->features & SINK_TABLES;
}
