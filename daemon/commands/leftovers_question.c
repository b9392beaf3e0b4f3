#include "commands/leftovers_question.h"

#include "base/strv.h"
#include "commands/target_args.h"
#include "mirror/leftovers.h"
#include "send/resync_request.h"
#include "server/provision.h"
#include "verify/catch_up.h"

static int ask_about_destination(const Command *c, const ServerConfig *server, const DestinationConfig *destination,
                                 Error *error) {
        _cleanup_(catch_up_done) CatchUp p = catch_up_of(c->config, server, destination, NULL);
        _cleanup_(checkpoints_done) TableCheckpoints checkpoints = {};
        DestinationEntry entry;
        Position stored;
        int r;

        r = catch_up_open(&p, error);
        if (r >= 0)
                r = p.waiter.status ? server_status_find(p.waiter.status, destination->name, &entry, error) : 0;
        if (r <= 0 || entry.record.drops_leftovers || entry.record.stored == 0)
                return r;

        r = catch_up_read_checkpoints(&p, /* only_tables= */ true, &checkpoints, &stored, error);
        if (r < 0)
                return r == -EOPNOTSUPP ? 0 : r;

        _cleanup_(strv_freep) char **leftovers = leftovers_list(&checkpoints, p.waiter.tables, destination);
        if (!leftovers)
                return 0;

        _cleanup_free_ char *list = strv_join(leftovers, ", ");
        _cleanup_free_ char *what = xasprintf("As a mirror, %s loses what %s has dropped, with its values: %s.",
                                              destination->name, server->name, list);
        r = confirm(c, what, /* otherwise= */ false, error);
        if (r < 0) {
                string_replace(&error->message,
                               xasprintf("The configuration is reloaded, but %s keeps these for now: %s.",
                                         destination->name, list));
                error_hint(error, "To drop them, run: hdectl reload --yes");
                return r;
        }
        return resync_request_mirror(server, destination->name, /* drops_leftovers= */ true, error);
}

int ask_about_leftovers(const Command *c, Error *error) {
        const Config *config = c->config;
        int r = 0;

        FOREACH_ARRAY(server, config->servers, config->n_servers)
                FOREACH_ARRAY(destination, config->destinations, config->n_destinations)
                        if (r >= 0 && destination->mirror && config_node_is_local(config, server->node) &&
                            provision_exists(server) && config_sends(config, server, destination))
                                r = ask_about_destination(c, server, destination, error);
        return r;
}
