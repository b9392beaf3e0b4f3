#include <stdio.h>

#include "admin/drop_destination.h"
#include "admin/init.h"
#include "commands/target_args.h"
#include "state/retention.h"

static int drop_server(Command *c, const ServerConfig *server, Error *error) {
        _cleanup_free_ char *what =
                xasprintf("This removes the slot, the publications, the event trigger and the state of %s, with all "
                          "changes that are not yet sent.",
                          server->name);
        int r;

        r = confirm(c, what, false, error);
        if (r >= 0)
                r = drop_server_state(c->config, server, error);
        if (r >= 0)
                printf("Dropped %s. Its destinations keep their rows.\n", server->name);
        return r;
}

static int drop_destination(Command *c, const ServerConfig *server, const char *name, Error *error) {
        _cleanup_free_ char *what =
                xasprintf("This discards the changes of %s that %s has not been sent.", server->name, name);
        const DestinationConfig *destination = config_destination(c->config, name);
        _cleanup_(server_status_freep) ServerStatus *status = NULL;
        _cleanup_(error_done) Error reason = {};
        DestinationEntry entry;
        int r;

        r = server_status_open(server, true, &status, error);
        if (r >= 0)
                r = server_status_find(status, name, &entry, error);
        if (r == 0)
                r = error_set(error, -ENOENT, MSG_USAGE, "Server %s has no destination named %s.", server->name, name);
        if (r >= 0)
                r = confirm(c, what, false, error);
        if (r < 0)
                return r;

        if (!(destination && config_sends(c->config, server, destination)) &&
            server_status_lock(status, entry.index, NULL) >= 0) {
                r = drop_destination_state(server, status, &entry, error);
                if (r >= 0)
                        printf("Dropped %s:%s.\n", server->name, name);
                return r;
        }

        error_fill(&reason, -ERANGE, MSG_NEEDS_RESYNC, "Destination %s of %s was dropped.", name, server->name);
        error_hint(&reason, "To replicate to it again, run: hdectl resync %s:%s", server->name, name);
        r = retention_detach(server, status, &entry, DETACH_UNTIL_RESYNC, &reason, error);
        if (r >= 0)
                printf("%s no longer holds the ring of %s. %s\n", name, server->name, reason.hint);
        return r;
}

static int run_drop(Command *c) {
        _cleanup_(error_done) Error error = {};
        Target target;
        int r;

        r = choose_target(c, c->arguments[0], true, &target, &error);
        if (r >= 0)
                r = target.destination[0] ? drop_destination(c, target.server, target.destination, &error)
                                          : drop_server(c, target.server, &error);
        return r < 0 ? command_fail(r, &error) : EXIT_SUCCESS;
}

const Verb verb_drop = {
        .name = "drop",
        .arguments = "SERVER[:DEST]",
        .min_arguments = 1,
        .max_arguments = 1,
        .summary = "Stop keeping changes for a destination, or remove a server's slot, publications and state",
        .example = "hdectl drop --yes shop:replica",
        .options = {{"yes", NULL, "Do not ask"}},
        .run = run_drop,
};
