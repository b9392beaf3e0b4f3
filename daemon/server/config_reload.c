#include "server/config_reload.h"

#include "base/strv.h"
#include "log/log.h"
#include "ring/layout.h"
#include "server/drivers.h"
#include "state/linkage.h"
#include "state/server_status.h"

/* Whether A and B have the same folder, slot and ring, so that a worker of A can go on with B. */
static bool same_files(const ServerConfig *a, const ServerConfig *b) {
        return streq(a->folder, b->folder) && streq(a->slot, b->slot) && layout_is_same(a, b);
}

Config *config_reload_for_worker(const Config *config, const ServerConfig *server) {
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_(config_freep) Config *fresh = NULL;
        const ServerConfig *found;

        if (drivers_load_config(config->path, &fresh, &problems) < 0) {
                log_error_list(&problems);
                return NULL;
        }

        if (!streq(fresh->state_folder, config->state_folder) || !streq(fresh->hdeid, config->hdeid)) {
                log_message(
                        MSG_CONFIG,
                        "%s: statedir and hdeid cannot change while %s runs, so it goes on as before. Set them back.",
                        config->path, server->name);
                return NULL;
        }

        found = config_server(fresh, server->name);
        if (found && !same_files(server, found))
                log_message(MSG_CONFIG,
                            "%s: the files or the slot of %s cannot change while it runs, so it goes on as before. "
                            "Set them back, or run: hdectl %s %s",
                            found->endpoint.location, server->name,
                            streq(server->slot, found->slot) ? "resize" : "reattach", server->name);
        return found && same_files(server, found) ? TAKE_PTR(fresh) : NULL;
}

/* Compares SERVER with its files on disk, which a command may have changed since the node read the configuration. */
static int check_files(const ServerConfig *server, Error *error) {
        _cleanup_(server_status_freep) ServerStatus *status = NULL;
        _cleanup_(linkage_freep) LinkageFile *linkage = NULL;

        if (server_status_open(server, false, &status, NULL) < 0)
                return 0;
        if (linkage_open(server, server_status_init_id(status), false, &linkage, NULL) < 0 ||
            streq(linkage_slot(linkage), server->slot))
                return layout_check(&(Ring){server, server_status_init_id(status)}, error);

        error_fill(error, -ESTALE, MSG_RELOAD_REFUSED, "Server %s reads slot %s, but the configuration now says %s.",
                   server->name, linkage_slot(linkage), server->slot);
        error_hint(error, "Set that back, or switch to that slot with: hdectl reattach %s", server->name);
        return -ESTALE;
}

int config_reload_check_node(const Config *old, const NodeConfig *node, const Config *config, Error *error) {
        const char *change = !config_node(config, node->name)                  ? "it is gone from the file"
                             : !streq(config->state_folder, old->state_folder) ? "statedir has changed"
                             : !streq(config->hdeid, old->hdeid)               ? "hdeid has changed"
                                                                               : NULL;
        int r;

        if (change) {
                r = error_set(error, -EINVAL, MSG_RELOAD_REFUSED,
                              "Node %s cannot apply the edits in %s while it runs: %s.", node->name, config->path,
                              change);
                error_hint(error, "Undo that, or first run systemctl stop hde-extract@%s.", node->name);
                return r;
        }

        FOREACH_ARRAY(server, old->servers, old->n_servers) {
                const ServerConfig *now = config_server(config, server->name);

                r = server->node == node && now && !same_files(server, now) ? check_files(now, error) : 0;
                if (r < 0)
                        return r;
        }
        return 0;
}
