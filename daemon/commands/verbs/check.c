#include "admin/check.h"
#include "admin/check_loops.h"

#include <stdio.h>

#include "base/terminal.h"
#include "base/text.h"
#include "commands/target_args.h"
#include "log/log.h"
#include "receive/receiver.h"

static int run_check(Command *c) {
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_free_ const ServerConfig **servers = NULL;
        _cleanup_(error_done) Error error = {};
        size_t n_servers = 0;
        int r, status;

        if (command_option(c, "offline")) {
                terminal_printf(stdout, COLOUR_GOOD, "%s has no mistakes.\n", c->config->path);
                return EXIT_SUCCESS;
        }

        r = receiver_check(c->config, &problems);
        if (r >= 0 && c->config->n_servers > 0)
                r = choose_servers(c, &servers, &n_servers, &error);
        for (size_t i = 0; r >= 0 && i < n_servers; i++)
                r = check_server(c->config, servers[i], &problems);
        if (r >= 0)
                r = check_loops(c->config, servers, n_servers, &problems);

        status = log_error_list(&problems);
        if (r < 0)
                return command_fail(r, &error);
        if (status == EXIT_SUCCESS && n_servers == 0)
                terminal_printf(stdout, COLOUR_GOOD, "The receiver and %zu destination%s are ready.\n",
                                c->config->n_destinations, plural(c->config->n_destinations));
        else if (status == EXIT_SUCCESS)
                terminal_printf(stdout, COLOUR_GOOD, "%zu server%s and %zu destination%s are ready.\n", n_servers,
                                plural(n_servers), c->config->n_destinations, plural(c->config->n_destinations));
        return status;
}

const Verb verb_check = {
        .name = "check",
        .summary = "List all problems with the configuration, the sources and the destinations",
        .example = "hdectl check --offline --config ./hde.conf",
        .options = {{"offline", NULL, "Only read the configuration"}, NODE_OPTION},
        .shows_notices = true,
        .needs_no_servers = true,
        .run = run_check,
};
