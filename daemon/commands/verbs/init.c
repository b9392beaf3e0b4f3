#include <stdio.h>

#include "base/strv.h"
#include "commands/choice.h"
#include "commands/dropins.h"
#include "flow/initialise.h"
#include "log/log.h"

static int run(Command *c) {
        const InitOptions options = {.force = command_option(c, "force"), .no_prep = command_option(c, "no-prep")};
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_free_ const ServerConfig **servers = NULL;
        _cleanup_(buffer_done) Buffer report = {};
        _cleanup_(error_done) Error error = {};
        size_t n_servers = 0;
        int r, status;

        r = choose_servers(c, &servers, &n_servers, &error);
        if (r >= 0)
                r = dropins_write(c->config, &error);
        if (r >= 0)
                r = command_become_owner(c, &error);
        if (r < 0)
                return command_fail(r, &error);

        r = initialise(c->config, servers, n_servers, options, &report, &problems);
        status = log_error_list(&problems);
        if (r < 0)
                return status != EXIT_SUCCESS ? status : command_fail(r, &error);
        if (r == 0) {
                log_message(MSG_ALREADY_INITIALISED,
                            "%s is already initialised. To take up edited tables, run hdeprep. To start "
                            "afresh, which discards the changes that are not yet sent, run hdectl init --force.",
                            c->config->state_folder);
                return EXIT_FAILURE;
        }

        printf("%s", buffer_string(&report));
        if (streq(c->config->path, HDE_CONFIG_PATH) && !options.no_prep)
                printf("Next: hdectl check, which also tries the destinations, and systemctl enable --now hde-extract@%s\n",
                       servers[0]->node->name);
        return EXIT_SUCCESS;
}

const Verb verb_init = {
        .name = "init",
        .summary = "Create the state, queue files, publications and slot, and run hdeprep",
        .example = "hdectl init",
        .options = {{"force", NULL, "Replace what exists, and discard the changes that are not yet sent"},
                    {"no-prep", NULL, "Do not run hdeprep"},
                    NODE_OPTION},
        .stays_root = true,
        .shows_notices = true,
        .run = run,
};
