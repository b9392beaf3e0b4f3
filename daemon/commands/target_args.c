#include "commands/target_args.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "base/strv.h"
#include "base/terminal.h"
#include "base/wait.h"
#include "config/units.h"
#include "server/provision.h"

int choose_node(const Command *c, const NodeConfig **ret, Error *error) {
        const char *name = command_option(c, "node");

        *ret = name ? config_node(c->config, name) : NULL;
        if (name && !*ret)
                return error_set(error, -EINVAL, MSG_USAGE, "%s has no node named %s.", c->config->path, name);
        return 0;
}

int choose_servers(const Command *c, const ServerConfig ***ret, size_t *ret_n, Error *error) {
        const NodeConfig *node;
        int r = choose_node(c, &node, error);

        if (r < 0)
                return r;

        *ret = NULL;
        *ret_n = 0;
        FOREACH_ARRAY(server, c->config->servers, c->config->n_servers)
                if (node ? server->node == node : config_node_is_local(c->config, server->node))
                        *ARRAY_ADD(*ret, *ret_n) = server;
        if (*ret_n > 0)
                return 0;

        if (node)
                return error_set(error, -ENOENT, MSG_COMMAND_FAILED, "%s puts no server on node %s.", c->config->path,
                                 node->name);
        error_fill(error, -ENOENT, MSG_COMMAND_FAILED, "%s puts no server on this machine.", c->config->path);
        error_hint(error,
                   "Run this on each node's own machine, with --node NODE if its host is known by another name.");
        return -ENOENT;
}

int choose_target(const Command *c, const char *text, bool with_destination, Target *ret, Error *error) {
        int r = target_parse(c->config, text, ret, error);

        if (r < 0)
                return r;
        if (!ret->server || (ret->destination[0] && !with_destination))
                return error_set(error, -EINVAL, MSG_USAGE, "Expected %s, not %s.", c->verb->arguments, text);
        if (config_node_is_local(c->config, ret->server->node) || provision_exists(ret->server))
                return 0;

        error_fill(error, -EREMOTE, MSG_COMMAND_FAILED, "Server %s is on another machine.", ret->server->name);
        error_hint(error, "Run this on the machine of node %s.", ret->server->node->name);
        return -EREMOTE;
}

int choose_pair(const Command *c, const char *text, Target *ret, const DestinationConfig **ret_destination,
                Error *error) {
        int r = choose_target(c, text, true, ret, error);

        if (r < 0)
                return r;
        *ret_destination = config_destination(c->config, ret->destination);
        if (!*ret_destination)
                return error_set(error, -EINVAL, MSG_USAGE, "%s is not a SERVER:DEST in %s.", text, c->config->path);
        return 0;
}

int choose_catch_up(const Command *c, const char *text, const char *request, CatchUp *ret, Error *error) {
        const DestinationConfig *destination;
        Target target;
        int r;

        r = choose_pair(c, text, &target, &destination, error);
        if (r < 0)
                return r;
        *ret = catch_up_of(c->config, target.server, destination, request);
        return catch_up_open(ret, error);
}

int choose_here(const Command *c, const char *text, Target *ret, Error *error) {
        int r = target_parse(c->config, text, ret, error);

        if (r >= 0 && ret->destination[0] && !config_destination(c->config, ret->destination))
                return error_set(error, -EINVAL, MSG_USAGE, "%s has no destination named %s.", c->config->path,
                                 ret->destination);

        FOREACH_ARRAY(server, c->config->servers, c->config->n_servers)
                if (r >= 0 && target_covers_server(ret, server))
                        r = choose_target(c, server->name, false, &(Target){}, error);
        if (r == -EREMOTE)
                error_hint(error, "Name a node of this machine, and run hdectl %s NODE on each of the others.",
                           c->verb->name);
        return r;
}

int choose_duration(const Command *c, const char *option, uint64_t *usec, Error *error) {
        const char *text = command_option(c, option);
        double seconds;
        char *end;

        if (!text)
                return 0;

        seconds = strtod(text, &end);
        if (end > text && *end == 0 && seconds >= 0 && seconds < 1e9)
                *usec = (uint64_t) (seconds * USEC_PER_SEC);
        else if (duration_parse(text, usec) < 0)
                return error_set(error, -EINVAL, MSG_USAGE, "--%s takes seconds, or a time such as 5min, not \"%s\".",
                                 option, text);
        return 0;
}

int confirm(const Command *c, const char *what, bool otherwise, Error *error) {
        char answer[16];

        if (command_option(c, "yes") || command_option(c, "force") || command_option(c, "repair") ||
            (otherwise && !isatty(STDIN_FILENO))) {
                terminal_printf(stderr, COLOUR_WARNING, "%s\n", what);
                return 0;
        }
        if (!isatty(STDIN_FILENO)) {
                error_fill(error, -EPERM, MSG_COMMAND_FAILED, "%s There is no terminal to ask on.", what);
                error_hint(error, "To go ahead, add --yes.");
                return -EPERM;
        }

        terminal_printf(stderr, COLOUR_WARNING, "%s Go ahead? [y/N] ", what);
        /* fgets() alone would miss a Ctrl-C that comes just before it. */
        if (wait_fd(STDIN_FILENO, POLLIN, USEC_INFINITY) > 0 && fgets(answer, sizeof answer, stdin) &&
            (strcasecmp(answer, "y\n") == 0 || strcasecmp(answer, "yes\n") == 0))
                return 0;
        return error_set(error, -EPERM, MSG_COMMAND_FAILED, "Nothing was changed.");
}
